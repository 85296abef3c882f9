profile: laptop
name: laptop
data: trec
logged_judge: gpt-4
old_prompt: utility
new_prompt: basic
other_logs: [judgebench, alpaca-eval]
splits: 100
label_counts: [50, 100, 200, 400, 800]
draws: 30
