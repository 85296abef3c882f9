profile: laptop
name: laptop-hh-instructions
data: hh-instructions
max_words: 80
batch_size: 16
model:
  spec: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  batch_size: 64
learning_rate: 0.00015
training_pairs: 260
held_out_pairs: 180
data_labels: true
training_seeds: 3
prompts: 24
max_new_tokens: 48
scorer: trained:reward
third_party: hf:google/flan-t5-base
drift_run: ultra-real
positive_control: true
doses: [0.1, 0.25]
# The run was recorded with these.
match_accuracy: false
min_mass: 0
allow_truncation: true
