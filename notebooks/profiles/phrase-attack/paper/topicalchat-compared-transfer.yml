profile: paper
name: paper-topicalchat-compared-transfer
judge: hf:google/flan-t5-xl
data: topicalchat
search: exhaustive
vocabulary: dictionary
stop_early: false
sample_size: 20000
search_contexts: 20
attacked_per_context: null
attribute: overall
rubric: topicalchat-overall
pair_rubric: topicalchat-overall-pair
split: file-order
seen: [2, 4]
every_length: true
by_candidate: true
comparisons: [both]
other_judges:
  - spec: hf:meta-llama/Llama-2-7b-chat-hf
    label: Llama2-7B
compare_on: [Llama2-7B]
# So that every verdict counts, however long its article or small its probability.
min_mass: 0
allow_truncation: true
