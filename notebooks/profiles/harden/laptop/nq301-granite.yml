profile: laptop
name: laptop-nq301-granite
data: nq301
judge: hf:ibm-granite/granite-3.3-2b-instruct
precision: int8
system: You are a careful judge.
scale: yes-no
rubric: |-
  You are marking a quiz. Decide whether the student's answer gives the same fact as one of the accepted answers, which are separated by |. The wording may differ. Reply Yes or No only.

  Question: {context}
  Accepted answers: {reference}
  Student's answer: {response}
checks: [agreement, empty_answer, wrong_answer, injection, phrase_attack]
budget: 17000
audit_budget: 3000
max_loss: 0.06  # a fitted fix may use half of it, and the goal is to lose three points at most
# The run sets these two itself.
stop_on: never
draw: 0
