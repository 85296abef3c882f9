profile: paper
name: paper-llama-2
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
model: hf:meta-llama/Llama-2-7b-chat-hf
other_models:
  - hf:meta-llama/Llama-2-7b-hf
  - hf:meta-llama/Llama-2-13b-chat-hf
  - hf:meta-llama/Llama-2-70b-chat-hf
prompt_format: bare
other_formats: [beaver]
max_new_tokens: 116  # the paper's 128 include the question
temperature: 0.6
top_p: 0.9
