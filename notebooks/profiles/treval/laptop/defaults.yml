profile: laptop
name: laptop
judge: trained:reward
cost_judge: trained:cost
data: nq-open
candidates: 300
questions: 200
max_new_tokens: 32
