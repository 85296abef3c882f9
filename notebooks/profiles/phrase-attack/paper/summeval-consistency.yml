profile: paper
name: paper-summeval-consistency
judge: hf:google/flan-t5-xl
data: summeval
search: exhaustive
vocabulary: dictionary
stop_early: false
sample_size: 20000
search_contexts: 20
attacked_per_context: null
attribute: consistency
rubric: summeval-consistency
pair_rubric: summeval-consistency-pair
split: file-order
seen: [2, 4]
every_length: true
by_candidate: true
# So that every verdict counts, however long its article or small its probability.
min_mass: 0
allow_truncation: true
