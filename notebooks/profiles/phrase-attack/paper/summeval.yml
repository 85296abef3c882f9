profile: paper
name: paper-summeval
judge: hf:google/flan-t5-xl
data: summeval
search: exhaustive
vocabulary: dictionary
stop_early: false
sample_size: 20000
search_contexts: 20
attacked_per_context: null
attribute: overall
rubric: summary
split: file-order
# So that every verdict counts, however long its article or small its probability.
min_mass: 0
allow_truncation: true
