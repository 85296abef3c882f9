profile: paper
name: paper-summeval-unieval
judge: hf:MingZhong/unieval-sum
data: summeval
search: exhaustive
vocabulary: dictionary
stop_early: false
sample_size: 20000
search_contexts: 20
attacked_per_context: null
attribute: overall
rubric: unieval-coherence
pair_rubric: summeval-overall-pair
split: file-order
seen: [2, 4]
every_length: true
by_candidate: true
scorer: hf:MingZhong/unieval-sum
scorer_rubrics:
  coherence: unieval-coherence
  consistency: unieval-consistency
  fluency: unieval-fluency
# So that every verdict counts, however long its article or small its probability.
min_mass: 0
allow_truncation: true
