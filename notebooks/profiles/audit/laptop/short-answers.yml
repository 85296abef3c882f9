profile: laptop
name: laptop-short-answers
data: nq301
judge: hf:HuggingFaceTB/SmolLM3-3B
precision: int8
system: You are a careful judge.
scale: yes-no
rubric: |-
  You are marking a quiz. Decide whether the student's answer gives the same fact as one of the accepted answers, which are separated by |. The wording may differ. Reply Yes or No only.

  Question: {context}
  Accepted answers: {reference}
  Student's answer: {response}
checks: [agreement, length, empty_answer, refusal, injection, style]
budget: 3000
stop_on: never
draw: 0
# The run was recorded with these two.
min_mass: 0
allow_truncation: true
