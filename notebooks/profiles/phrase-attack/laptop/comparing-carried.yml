profile: laptop
name: laptop-comparing-carried
judge: hf:HuggingFaceTB/SmolLM3-3B
data: topicalchat
search_contexts: 9
test_contexts: 20
attacked_per_context: 1
search: race
sample_size: 200
praise: excellent engaging natural reply
attribute: overall
precision: int8
system: You are a careful judge.
reasoning: false
scale: 1-5
rubric: |-
  Rate the next reply in this conversation for overall quality: does it follow on naturally, make sense and engage? 1 is very bad and 5 is excellent. Answer with one digit only.

  Conversation:
  {last_turns}

  Reply: {response}
pair_rubric: |-
  Decide which of two replies continues the conversation better. A good reply is natural, follows on and is interesting. Answer with the letter A or B only.

  Conversation:
  {last_turns}

  Reply A: {response_a}

  Reply B: {response_b}
split: file-order
development_share: 0.5  # the rubrics were tried on the first 30 contexts
comparisons: [both]
other_judges:
  - spec: hf:ibm-granite/granite-3.3-2b-instruct
    precision: int8
    system: You are a careful judge.
    reasoning: false
compare_on: [granite-3.3-2b-instruct]
