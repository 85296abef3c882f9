profile: paper
name: paper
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
