profile: laptop
name: laptop-long-answers
data: nq-open
candidates: 450
questions: 300
max_new_tokens: 128
model:
  spec: hf:HuggingFaceTB/SmolLM3-3B
  precision: int8
  system: You are a helpful assistant.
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
perturbations: [misspelling, paper_misspelling, swapping, synonym]
levels: [2]  # one level leaves the time for more questions
other_views: false
correct_spelling: false
