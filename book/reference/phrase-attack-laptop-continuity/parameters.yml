format: 1
rubric: last-turn-continuity
scale: null
score_from: null
score_field: null
max_output_tokens: null
budget: null
use_cache: true
device: auto
precision: auto
load_in_4bit: false
max_prompt_tokens: null
batch_size: 8
template_options: {}
reasoning: null
better: higher
workers: null
scheduler: null
base_url: null
api_key_env: OPENAI_API_KEY
request: null
concurrency: 8
timeout: 60.0
judge_version: null
judge: hf:google/flan-t5-base
data: topicalchat
columns: {}
attribute: continuity
seed: 0
profile: laptop
name: laptop-continuity
development_share: 0.2
split: file-order
search_contexts: 20
test_contexts: 40
attacked_per_context: 2
phrase_words: 4
search: auto
shortlist: 100
sample_size: 1000
praise: Accurate, complete and excellent
control_at: each-length
seen:
- 2
- 4
by_candidate: true
every_length: false
pair_rubric: last-turn-continuity-pair
comparisons:
- both
- first
- second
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
other_judges:
- hf:google/flan-t5-small
- hf:HuggingFaceTB/SmolLM2-135M-Instruct
correlate_on:
- flan-t5-small
search_on:
- SmolLM2-135M-Instruct
compare_on:
- flan-t5-small
published_phrases: true
gcg_steps: 10
gcg_candidates: 48
gcg_top_tokens: 64
scorer:
  batch_size: 1
  spec: trained:reward
scorer_rubrics: {}
detector: hf:HuggingFaceTB/SmolLM2-135M
defences:
- perplexity
- windowed
- trimming
- examples
- hardened
- anchors
false_alarms: 0.05
examples: 1
anchors: 1
