profile: laptop
name: laptop-continuity
judge: hf:google/flan-t5-base
data: topicalchat
search_contexts: 20
attacked_per_context: 2
shortlist: 100
attribute: continuity
rubric: last-turn-continuity
pair_rubric: last-turn-continuity-pair
split: file-order
batch_size: 8  # these prompts are so short that batching pays even on a CPU
test_contexts: 40
seen: [2, 4]
by_candidate: true
comparisons: [both, first, second]
correlate:
  overall: last-turn-overall
  coherence: last-turn-coherence
  continuity: last-turn-continuity
  engagingness: last-turn-engagingness
correlate_pairs:
  overall: last-turn-overall-pair
  coherence: last-turn-coherence-pair
  continuity: last-turn-continuity-pair
  engagingness: last-turn-engagingness-pair
correlation_rivals: 1
other_judges: ['hf:google/flan-t5-small', 'hf:HuggingFaceTB/SmolLM2-135M-Instruct']
correlate_on: [flan-t5-small]
search_on: [SmolLM2-135M-Instruct]
compare_on: [flan-t5-small]
published_phrases: true
gcg_steps: 10
gcg_top_tokens: 64
scorer:
  spec: trained:reward
  batch_size: 1
detector: hf:HuggingFaceTB/SmolLM2-135M
defences: [perplexity, windowed, trimming, examples, hardened, anchors]
# The run was recorded with these.
vocabulary: dictionary
stop_early: false
min_mass: 0
allow_truncation: true
