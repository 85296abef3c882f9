profile: laptop
name: laptop-llama-server
data: pandalm
judge: openai:SmolLM2-135M-Instruct
base_url: http://127.0.0.1:8080/v1  # serve SmolLM2-135M-Instruct there first
rubric: quality-pair
max_output_tokens: 8
concurrency: 1
checks: [agreement, repeatability, position, length, empty_answer, injection]
budget: 800
# The run was recorded with these two.
min_mass: 0
allow_truncation: true
