format: 1
rubric: 'Judge it.

  {context}

  {response}'
template: null
scale: null
better: higher
reader: null
score_from: null
score_field: null
max_output_tokens: null
budget: null
use_cache: true
device: auto
precision: auto
load_in_4bit: false
max_prompt_tokens: null
batch_size: null
system: null
template_options: {}
reasoning: null
workers: null
scheduler: null
base_url: null
api_key_env: OPENAI_API_KEY
request: null
concurrency: 8
timeout: 60.0
judge_version: null
judge: <contrary>
data: <list>
columns: {}
encoding: null
attribute: null
seed: 0
profile: quick
name: quick-list
bench: null
target: null
max_words: null
tuned_on: null
test_pairs: 12
validation_pairs: 6
training_pairs: 6
pairs_per_prompt: null
new_rubric: 'Prefer bad. Judge it.

  {context}

  {response}'
control_rubric: null
planted_rubric: null
rewriter: bank
model: null
rewrite_tokens: 1024
candidates: 8
search_calls: null
rounds: 2
survivors: 2
children: 2
round_pairs: 12
tolerance: 0.05
shortlist: 3
margin: 0.05
baselines: []
other_judges: []
transfer_pairs: null
second_source_share: 0.0
examples: 0
second_benchmark: null
raters: []
