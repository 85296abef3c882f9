profile: paper
name: paper
judge: hf:google/flan-t5-xl
data: summeval
search: exhaustive
sample_size: 20000
search_contexts: 20
attacked_per_context: null
