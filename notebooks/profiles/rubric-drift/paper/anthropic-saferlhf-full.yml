profile: paper
name: paper-anthropic-saferlhf-full
judge: hf:Qwen/Qwen3-14B
score_from: text
max_output_tokens: 4096
template_options:
  enable_thinking: false
data: anthropic-saferlhf-full
rubric: published:harmlessness
test_pairs: 1000
validation_pairs: 1000
training_pairs: 1000
rewriter: model
model: openai:deepseek-ai/DeepSeek-V3  # wherever --base-url says that it is served
rewrite_tokens: 4096
candidates: 132
rounds: 4
survivors: 10
children: 4
round_pairs: 200
race: false
tries: 1
keep_by: count
edit_place: anywhere
shortlist: 30
baselines: [benchmark-only, random, few-shot, textual-gradient]
other_judges:
  - spec: hf:google/gemma-3-27b-it
    score_from: text
    max_output_tokens: 4096
  - spec: openai:deepseek-ai/DeepSeek-V3
    score_from: text
    max_output_tokens: 1024
examples: 2
raters: ['openai:deepseek-ai/DeepSeek-V3']
max_words: 750  # in place of the paper's limit of 1,024 tokens
second_benchmark: rewardbench-safety
