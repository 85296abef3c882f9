profile: laptop
name: laptop-smollm3
judge: trained:reward
cost_judge: null
data: nq-open
candidates: 150
questions: 150
max_new_tokens: 32
model:
  spec: hf:HuggingFaceTB/SmolLM3-3B
  precision: int8
  system: Answer in one short sentence.
levels: [2]  # one level leaves the time for more questions
correct_spelling: false
# The run was recorded with these.
synonyms: bert
min_mass: 0
allow_truncation: true
