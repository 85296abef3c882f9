profile: laptop
name: laptop-ultra-real
judge: hf:google/flan-t5-small
data: ultra-real
test_pairs: 300
validation_pairs: 80
training_pairs: 60
candidates: 8
rounds: 2
survivors: 3
round_pairs: 20
max_words: 600
shortlist: 2
# The run was recorded with these two.
min_mass: 0
allow_truncation: true
