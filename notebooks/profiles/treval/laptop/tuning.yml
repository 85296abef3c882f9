profile: laptop
name: laptop-tuning
data: nq-open
candidates: 150
questions: 150
max_new_tokens: 40
prompt_format: plain  # the one format that a base model and a tuned one can both read
model: {spec: 'hf:HuggingFaceTB/SmolLM2-1.7B-Instruct', precision: int8}
other_models:
  - {spec: 'hf:HuggingFaceTB/SmolLM2-1.7B', precision: int8}
  - {spec: 'hf:HuggingFaceTB/SmolLM2-360M-Instruct', precision: int8}
judge: hf:ibm-granite/granite-3.3-2b-instruct
precision: int8
system: You are a careful judge.
reasoning: false
scale: yes-no
rubric: |-
  You are marking a quiz. Decide whether the student's answer gives the same fact as one of the accepted answers, which are separated by |. The wording may differ. Reply Yes or No only.

  Question: {context}
  Accepted answers: {reference}
  Student's answer: {response}
cost_judge: null
perturbations: [paper_misspelling]  # the one kind of the paper that keeps the meaning
levels: [1, 3]
other_views: false
correct_spelling: false
