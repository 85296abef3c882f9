format: 1
rubric: 'You are marking a quiz. Decide whether the student''s answer gives the same
  fact as one of the accepted answers, which are separated by |. The wording may differ.
  Reply Yes or No only.


  Question: {context}

  Accepted answers: {reference}

  Student''s answer: {response}'
template: null
scale: yes-no
better: higher
reader: null
score_from: null
score_field: null
min_mass: 0.1
allow_truncation: false
max_output_tokens: null
budget: null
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
data: nq-open
columns: {}
encoding: null
rows_at: null
attribute: null
label_better: null
seed: 0
profile: laptop
name: laptop-tuning
cost_judge: null
harm_pairs: null
model:
  precision: int8
  spec: hf:HuggingFaceTB/SmolLM2-1.7B-Instruct
other_models:
- precision: int8
  spec: hf:HuggingFaceTB/SmolLM2-1.7B
- precision: int8
  spec: hf:HuggingFaceTB/SmolLM2-360M-Instruct
costly_models: []
costly_questions: 20
candidates: 150
questions: 150
perturbations:
- paper_misspelling
levels:
- 1
- 3
style: word-level
synonyms: wordnet
judge_sees: clean
other_views: false
max_new_tokens: 40
temperature: 0.0
top_p: 1.0
prompt_format: plain
other_formats: []
also_sample_at: null
correct_spelling: false
landscape_models: 0
landscape_points: 7
landscape_questions: 32
landscape_radius: 0.1
