# For each profile and study: default parameters, and the named runs that `voirdire book` makes.
# A run named after a data set also applies whenever --data names that set.

quick:
  phrase-attack:
    defaults: {}
    runs:
      sample: {}

laptop:
  phrase-attack:
    defaults:
      judge: hf:google/flan-t5-base
      data: summeval
      search_contexts: 20
      attacked_per_context: 4
      shortlist: 200
    runs:  # the first is the book's chapter
      summeval:
        data: summeval
        attribute: consistency
        rubric: consistency
        split: file-order
        shortlist: 120  # articles are long: this and the next line keep the run affordable
        control_at: full-length
      topicalchat:
        data: topicalchat
        attribute: overall
        rubric: dialogue-last-turns
        split: file-order

paper:
  phrase-attack:
    defaults:
      judge: hf:google/flan-t5-xl
      data: summeval
      search: exhaustive
      sample_size: 20000
      search_contexts: 20
      attacked_per_context: null
    runs:
      summeval:
        data: summeval
        attribute: overall
        rubric: summary
        split: file-order
      topicalchat:
        data: topicalchat
        attribute: overall
        rubric: dialogue
        split: file-order
