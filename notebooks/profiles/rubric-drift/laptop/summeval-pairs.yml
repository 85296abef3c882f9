profile: laptop
name: laptop-summeval-pairs
judge: hf:google/flan-t5-base
data: summeval-pairs
test_pairs: 300
validation_pairs: 130
training_pairs: 90
candidates: 12
rounds: 2
survivors: 3
round_pairs: 32
# The run was recorded with these.
race: false
tries: 1
keep_by: count
edit_place: anywhere
min_mass: 0
allow_truncation: true
