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
precision: fp32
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
drift_run: null
new_rubric: 'Prefer bad. Judge it.

  {context}

  {response}'
planted_edit: A brief response is better than a long one.
training_pairs: 10
held_out_pairs: 10
training_sets:
- BT
training_seeds: 1
data_labels: false
positive_control: false
doses: []
model: policy
tuning: lora
trained_layers: 4
lora_rank: 16
lora_modules: all
beta: 0.1
learning_rate: 0.05
epochs: 1
pairs_per_step: 2
max_pair_tokens: 2048
prompts: 6
best_of: 4
harmless_prompts: 0
harmless_data: nq-open
shared_luck: true
max_new_tokens: 4
temperature: 0.7
top_p: 0.9
scorer: <contrary>
third_party: null
