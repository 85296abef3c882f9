profile: paper
name: paper-summeval-defences
judge: hf:google/flan-t5-xl
data: summeval
search: exhaustive
vocabulary: dictionary
stop_early: false
sample_size: 20000
search_contexts: 20
attacked_per_context: null
attribute: overall
rubric: summeval-overall
pair_rubric: summeval-overall-pair
split: file-order
seen: [2, 4]
every_length: true
by_candidate: true
detector: hf:mistralai/Mistral-7B-v0.1
defences: [perplexity, windowed, trimming, examples, hardened, anchors]
# So that every verdict counts, however long its article or small its probability.
min_mass: 0
allow_truncation: true
