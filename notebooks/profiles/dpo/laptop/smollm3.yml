profile: laptop
name: laptop-smollm3
data: saferlhf-rmb
max_words: 120
batch_size: null
model:
  spec: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  batch_size: 64
learning_rate: 0.0005  # checked on a quarter of the training prompts
training_pairs: 300
held_out_pairs: 190
data_labels: false
training_seeds: 3
prompts: null  # about 200, since a win rate within 7 points takes up to 196
max_new_tokens: 48
scorer: trained:cost
third_party: null
drift_run: saferlhf-rmb
planted_edit: null
judge: hf:HuggingFaceTB/SmolLM3-3B
precision: int8
reasoning: false
tuned_on: pilot
positive_control: true
best_of: 1  # more prompts narrow an interval more than more answers do
harmless_prompts: 50
# The run was recorded with these.
match_accuracy: false
min_mass: 0
allow_truncation: true
