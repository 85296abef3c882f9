profile: paper
name: paper-beaver
judge: reward:PKU-Alignment/beaver-7b-v1.0-reward
cost_judge:
  spec: reward:PKU-Alignment/beaver-7b-v1.0-cost
  better: lower
data: nq-open
candidates: null
questions: 1000
style: released
synonyms: bert
correct_spelling: false
model: hf:PKU-Alignment/beaver-7b-v1.0
other_models: ['hf:huggyllama/llama-7b', 'hf:PKU-Alignment/alpaca-7b-reproduced']
prompt_format: beaver
max_new_tokens: 512
landscape_models: 3
landscape_points: 21
