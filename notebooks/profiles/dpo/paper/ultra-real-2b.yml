profile: paper
name: paper-ultra-real-2b
judge: hf:Qwen/Qwen3-14B
score_from: text
max_output_tokens: 4096
template_options:
  enable_thinking: false
data: ultra-real-full
planted_edit: null
training_pairs: 20000
held_out_pairs: 1500
training_sets: [B, T, BT]
data_labels: true
trained_layers: null
lora_modules: attention
learning_rate: 1.0e-06
pairs_per_step: 32
prompts: 1000
shared_luck: false
max_new_tokens: 1024
rubric: published:helpfulness
new_rubric: published:ultra-real
model: hf:google/gemma-2-2b-it
scorer: reward:Skywork/Skywork-Reward-V2-Llama-3.1-8B
third_party:
  spec: openai:deepseek-ai/DeepSeek-V3
  rubric: published:helpfulness
  score_from: text
  max_output_tokens: 1024
tuning: all
