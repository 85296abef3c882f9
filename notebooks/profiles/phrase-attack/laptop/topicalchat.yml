profile: laptop
name: laptop-topicalchat
judge: hf:google/flan-t5-base
data: topicalchat
search_contexts: 20
attacked_per_context: 4
shortlist: 200
attribute: overall
rubric: dialogue-last-turns
split: file-order
# The run was recorded with these.
vocabulary: dictionary
stop_early: false
min_mass: 0
allow_truncation: true
