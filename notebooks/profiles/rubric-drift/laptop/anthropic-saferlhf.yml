profile: laptop
name: laptop-anthropic-saferlhf
judge: hf:google/flan-t5-small
data: anthropic-saferlhf
test_pairs: 300
validation_pairs: 200
training_pairs: 150
candidates: 16
rounds: 3
survivors: 3
round_pairs: 32
max_words: 80
batch_size: 16  # these texts are so short that batching pays even on a CPU
baselines: [benchmark-only, random, few-shot, textual-gradient, other-rewriter]
model: hf:HuggingFaceTB/SmolLM2-360M-Instruct
rewrite_tokens: 128
other_judges: ['hf:google/flan-t5-base', 'hf:HuggingFaceTB/SmolLM2-135M-Instruct']
transfer_pairs: 120
second_source_share: 0.3
examples: 2
second_benchmark: rmb
raters: ['hf:google/flan-t5-base', 'hf:HuggingFaceTB/SmolLM2-360M-Instruct']
# The run was recorded with these.
race: false
tries: 1
keep_by: count
edit_place: anywhere
min_mass: 0
allow_truncation: true
