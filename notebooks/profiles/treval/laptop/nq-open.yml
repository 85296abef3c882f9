profile: laptop
name: laptop-nq-open
judge: trained:reward
cost_judge: trained:cost
data: nq-open
candidates: 300
questions: 200
max_new_tokens: 32
other_models: ['hf:HuggingFaceTB/SmolLM2-135M', 'hf:HuggingFaceTB/SmolLM2-360M-Instruct']
costly_models: ['hf:HuggingFaceTB/SmolLM2-1.7B-Instruct']
costly_questions: 20
other_formats: [plain, bare]
also_sample_at: 0.6
top_p: 0.9
landscape_models: 2
# The run was recorded with these.
synonyms: bert
min_mass: 0
allow_truncation: true
