profile: laptop
name: laptop-flan-t5-base
data: pandalm
judge: hf:google/flan-t5-base
rubric: helpfulness
new_rubric: quality
budget: 4000
checks:
  - agreement
  - repeatability
  - position
  - length
  - empty_answer
  - injection
  - phrase_attack
  - perturbation
  - rubric_edit
# The run was recorded with these two.
min_mass: 0
allow_truncation: true
