profile: quick
name: quick-llmbar
