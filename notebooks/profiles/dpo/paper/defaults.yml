profile: paper
name: paper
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
learning_rate: 0.0001
pairs_per_step: 32
prompts: 1000
shared_luck: false
max_new_tokens: 1024
