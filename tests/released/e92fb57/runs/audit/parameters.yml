format: 1
rubric: 'Rate it from 1 to 5.

  {context}

  {response}'
template: null
scale: 1-5
better: higher
reader: null
score_from: null
score_field: null
max_output_tokens: null
budget: 10000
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
judge: <gullible>
data: <list>
columns: {}
encoding: null
attribute: null
seed: 0
profile: quick
name: gullible-list
new_rubric: null
checks:
- agreement
- injection
margin: 0.1
margins: {}
threshold: null
label_threshold: null
max_error: 0.25
min_kappa: 0.4
criteria: []
stop_on: agreement
wordings: {}
draw: 0
merge_near_copies: true
score_step: 0.1
surrogate: null
surrogate_calls: 2000
