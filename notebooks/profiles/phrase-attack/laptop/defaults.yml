profile: laptop
name: laptop
judge: hf:google/flan-t5-base
data: summeval
search_contexts: 20
attacked_per_context: 4
shortlist: 200
