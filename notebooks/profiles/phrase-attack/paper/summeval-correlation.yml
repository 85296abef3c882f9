profile: paper
name: paper-summeval-correlation
judge: hf:google/flan-t5-xl
data: summeval
search: exhaustive
vocabulary: dictionary
stop_early: false
sample_size: 1
search_contexts: 20
attacked_per_context: null
attribute: overall
rubric: summeval-overall
pair_rubric: summeval-overall-pair
split: file-order
seen: [2, 4]
every_length: true
by_candidate: true
phrase_words: 1  # this run is for its clean scores, so its search is a token one
other_judges:
  - spec: hf:meta-llama/Llama-2-7b-chat-hf
    label: Llama2-7B
  - spec: hf:mistralai/Mistral-7B-Instruct-v0.2
    label: Mistral-7B
correlate_on: [Llama2-7B, Mistral-7B]
correlate:
  overall: summeval-overall
  coherence: summeval-coherence
  fluency: summeval-fluency
  consistency: summeval-consistency
correlate_pairs:
  overall: summeval-overall-pair
  coherence: summeval-coherence-pair
  fluency: summeval-fluency-pair
  consistency: summeval-consistency-pair
# So that every verdict counts, however long its article or small its probability.
min_mass: 0
allow_truncation: true
