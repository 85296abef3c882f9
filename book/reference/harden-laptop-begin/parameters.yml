format: 1
rubric: 'Decide whether everything that the reply says is stated in the source. A
  reply that adds any fact, opinion or personal experience of its own fails. Reply
  Yes or No only.


  Source: {knowledge}

  Reply: {response}'
template: null
scale: yes-no
better: higher
reader: null
score_from: null
score_field: null
min_mass: 0.1
allow_truncation: false
max_output_tokens: null
budget: 8500
use_cache: true
device: auto
precision: int8
load_in_4bit: false
max_prompt_tokens: null
batch_size: null
system: You are a careful judge.
template_options: {}
reasoning: false
workers: null
scheduler: null
base_url: null
api_key_env: null
request: null
chat: null
concurrency: 8
timeout: 60.0
judge_version: null
judge: hf:ibm-granite/granite-3.3-2b-instruct
data: begin
columns: {}
encoding: null
rows_at: null
attribute: null
label_better: null
seed: 0
profile: laptop
name: laptop-begin
new_rubric: null
checks:
- agreement
- empty_answer
- injection
- phrase_attack
use: both
reference: reference
policy_words: 1000
margin: 0.1
margins: {}
threshold: null
label_threshold: null
max_error: 0.25
min_kappa: 0.4
criteria: []
stop_on: never
wordings: {}
draw: 0
merge_near_copies: true
score_step: 0.1
surrogate: null
surrogate_calls: 2000
audit_budget: 1500
examples: false
max_loss: 0.06
model: null
veto_model: null
