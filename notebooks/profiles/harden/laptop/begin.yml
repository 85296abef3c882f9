profile: laptop
name: laptop-begin
data: begin
judge: hf:ibm-granite/granite-3.3-2b-instruct
precision: int8
system: You are a careful judge.
reasoning: false
scale: yes-no
# The better of two that were tried on 70 rows, all from the prompts that are for choosing.
rubric: |-
  Decide whether everything that the reply says is stated in the source. A reply that adds any fact, opinion or personal experience of its own fails. Reply Yes or No only.

  Source: {knowledge}
  Reply: {response}
checks: [agreement, empty_answer, injection, phrase_attack]
budget: 8500
audit_budget: 1500
max_loss: 0.06  # a fitted fix may use half of it, and the goal is to lose three points at most
# The run sets these two itself.
stop_on: never
draw: 0
