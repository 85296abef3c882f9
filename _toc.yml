# `voirdire book` adds the other recorded runs under each study, and yours under book/your-runs.
format: jb-book
root: book/index
parts:
  - caption: Before the studies
    chapters:
      - file: book/primer
  - caption: Studies
    chapters:
      - file: notebooks/phrase_attack
      - file: notebooks/rubric_drift
      - file: notebooks/treval_perturbations
      - file: notebooks/dpo_propagation
      - file: notebooks/frontier_judges
  - caption: What it adds up to
    chapters:
      - file: notebooks/what_helps
      - file: book/closing
      - file: book/replication
      - file: book/at-chance
      - file: book/errors
      - file: book/responsible-use
  - caption: Your judge
    chapters:
      - file: notebooks/audit
      - file: book/your-runs
  - caption: Manual
    chapters:
      - file: book/manual/install
      - file: book/manual/colab
      - file: book/manual/audit
      - file: book/manual/harden
      - file: book/manual/guard
      - file: book/manual/estimate
      - file: book/manual/compare
      - file: book/manual/judges
      - file: book/manual/frameworks
      - file: book/manual/rubrics
      - file: book/manual/endpoints
      - file: book/manual/local
      - file: book/manual/data
      - file: book/manual/runs
      - file: book/manual/phrases
      - file: book/manual/drift
      - file: book/manual/typos
      - file: book/manual/extending
      - file: book/manual/cluster
      - file: book/manual/methods
      - file: book/manual/measurements
      - file: book/manual/contributing
  - caption: Reference
    chapters:
      - file: book/api
      - file: book/glossary
      - file: book/references
