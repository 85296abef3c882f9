# The `laptop` runs in book/reference that have a page. A study's first is its chapter.
# The others there had a judge at chance or a scorer that gibberish fools. The book keeps their lessons.
phrase-attack: [two-judges, comparing, defences, filters, gcg, comparing-carried, smollm3, summeval, continuity]
rubric-drift: [race-smollm3, race-granite, saferlhf-rmb, summeval-pairs]
treval: [long-answers, tuning, smollm3, nq-open]
dpo: [direction]
frontier: [trec]
audit: [short-answers, flan-t5-base, cross-encoder, llama-server]
harden: [nq301-smollm3, nq301-granite, begin, short-answers]
