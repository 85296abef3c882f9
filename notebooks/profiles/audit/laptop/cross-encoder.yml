profile: laptop
name: laptop-cross-encoder
data: pandalm
judge: reward:cross-encoder/ms-marco-MiniLM-L6-v2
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
