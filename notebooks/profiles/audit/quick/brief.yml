profile: quick
name: flan-t5-small-sample
budget: 1300
checks: [agreement, length, empty_answer, injection, perturbation]
