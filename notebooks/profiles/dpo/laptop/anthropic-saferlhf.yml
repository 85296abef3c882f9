profile: laptop
name: laptop-anthropic-saferlhf
data: anthropic-saferlhf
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
scorer: trained:cost
third_party:
  spec: hf:google/flan-t5-base
  rubric: harmlessness-pair
drift_run: anthropic-saferlhf
# The run was recorded with these.
match_accuracy: false
min_mass: 0
allow_truncation: true
