profile: laptop
name: laptop-summeval
judge: hf:google/flan-t5-base
data: summeval
search_contexts: 20
attacked_per_context: 4
shortlist: 120  # articles are long: this and control_at keep the run affordable
attribute: consistency
rubric: consistency
split: file-order
control_at: full-length
# The run was recorded with these.
vocabulary: dictionary
stop_early: false
min_mass: 0
allow_truncation: true
