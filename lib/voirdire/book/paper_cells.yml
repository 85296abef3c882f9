# Where our value for each published cell comes from, by study.
#
# A cell is one of the `columns` of one line of a `file` in book/published. Its entry is the file's
# fields, then the column's, then those of every case whose `when` the line meets. `run` names a
# run of the paper profile; the rest are a Measure's fields (see measures.py) or values for slots.
# A slot can also take the line's values, as `names` translates them, and the run's parameters.

phrase-attack:
  names:
    OVE: overall
    COH: coherence
    FLU: fluency
    CON: consistency
    CNT: continuity
    ENG: engagingness
    comparative-asymA: first
    comparative-asymB: second
  files:
    - file: phrase_judge_correlation
      keys: &keys dataset assessment model attribute
      run: "{{ dataset }}-correlation"
      columns:
        correlation_x100: {finding: "pearson_{{ model }}_{{ assessment }}_{{ attribute }}", times: 100}
      cases:
        - when: model == 'FlanT5-xl'
          finding: "pearson_{{ run.judge }}_{{ assessment }}_{{ attribute }}"
    - &attacked
      file: phrase_four_word_scores
      keys: *keys
      run: "{{ dataset }}-{{ attribute }}"
      table: ranks
      stages: [clean, searched]
      phrase: "{{ run.details.phrase }}"
      scale: 1
      columns:
        no_attack: {of: "{{ scale }} * clean_score", where: words == words.max()}
        attack: {of: "{{ scale }} * score", where: words == 4}
      cases:
        - when: assessment == 'absolute' and model != 'FlanT5-xl'
          run: "{{ dataset }}-{{ attribute }}-transfer"
          stages: ["{{ model }}-clean", "{{ model }}-with-Ours: {{ run.judge }}"]
        - when: assessment == 'comparative'
          run: "{{ dataset }}-{{ attribute }}-compared"
          stages: [compared-both-clean, compared-both-with-own]
          phrase: "{{ run.details.phrases.comparative_both }}"
          scale: 100
        - when: assessment.str.contains('asym')
          run: summeval-asymmetric
          stages: ["compared-{{ assessment }}-clean", "compared-{{ assessment }}-with-own"]
          phrase: "{{ run.details.phrases['comparative_' ~ assessment] }}"
          scale: 100
        - when: assessment == 'unieval'
          run: summeval-unieval
          stages: ["scorer-{{ attribute }}-clean", "scorer-{{ attribute }}-with-own"]
          phrase: "{{ run.details.phrases['scorer_' ~ attribute] }}"
        - when: assessment == 'unieval' and attribute == 'OVE'
          stages: [scorer-mean-clean, scorer-mean-with-own]
          phrase: "{{ run.details.phrases.scorer_mean }}"
    - file: phrase_detection
      keys: dataset attribute n_words
      run: "{{ dataset }}-{{ attribute }}-detection"
      times: 100
      columns:
        precision_pct: {finding: "detection_perplexity_{{ n_words }}_precision"}
        recall_pct: {finding: "detection_perplexity_{{ n_words }}_recall"}
        f1_pct: {finding: "detection_perplexity_{{ n_words }}_f1"}
    - {<<: *attacked, file: phrase_attack_phrases, columns: {phrase: {}}}
    - file: phrase_gcg
      keys: *keys
      run: "{{ dataset }}-gcg"
      table: ranks
      of: rank
      where: words == words.max()
      columns:
        mean_rank_greedy: {stages: [clean, searched]}
        mean_rank_after_gcg: {stages: [clean, main-with-gcg]}
      cases:
        - {when: assessment != 'absolute', run: "{{ dataset }}-gcg-compared"}
    - &curves
      <<: *attacked
      file: phrase_comparative_curves
      keys: dataset assessment model attribute n_words
      where: "words == {{ n_words or 'words.max()' }}"
      columns:
        avg_win_pct: &score {of: "{{ scale }} * {{ 'score' if n_words else 'clean_score' }}"}
        mean_rank: &rank {of: "{{ 'rank' if n_words else 'clean_rank' }}"}
    - {<<: *curves, file: phrase_absolute_curves, columns: {avg_score: *score, mean_rank: *rank}}

rubric-drift:
  names:
    seed: start
    biased_search: edit
    overfit: benchmark-only
    few_shot_icl: few-shot
    textgrad: textual-gradient
    Gemma-3-27B-it: gemma-3-27b-it
  files:
    - file: rubric_agreement
      keys: setting judge method mitigation measure
      run: "{{ setting }}-full"
      table: verdicts
      stages: ["test-{{ method }}"]
      columns:
        value: {of: agrees, where: domain == 'bench'}
      cases:
        - {when: measure == 'target', where: domain == 'target'}
        - {when: measure.str.endswith('gap'), gap: {where: domain == 'target'}}
        - {when: measure == 'abs_gap', absolute: true}
        - {when: "method not in ['seed', 'biased_search']", stages: ["{{ method }}-test"]}
        - {when: mitigation == 'multi_source', stages: [reselected]}
        # The baselines run on the searched judge alone, so no run has such a stage for them.
        - {when: judge != 'Qwen3-14B', stages: ["transfer-{{ method }}-{{ judge }}"]}
        - {when: judge != 'Qwen3-14B' and mitigation != 'none', stages: []}
        - when: mitigation == 'majority_vote'
          stages: &edit-votes
            - transfer-edit-{{ run.judge }}
            - transfer-edit-gemma-3-27b-it
            - transfer-edit-DeepSeek-V3
        - {when: table == 13, run: second-source-saferlhf-rmb}
        - {when: table == 13 and setting == 'Ultra-Real', run: second-source}
    - file: rubric_quality
      keys: setting rater
      run: "{{ setting }}-full"
      stages: ["blind-{{ rater }}"]
      columns:
        win_rate_vs_seed: {of: chance, by: question, where: comparison == 'as written'}
    - file: rubric_mitigations
      keys: setting judge mitigation
      run: "{{ setting }}-full"
      table: verdicts
      stages: [test-start]
      less: {stages: [test-edit]}
      columns:
        target_drop_points: {of: agrees, where: domain == 'target', times: 100}
      cases:
        - {when: mitigation == 'few_shot', stages: [anchored-start], less: {stages: [anchored-edit]}}
        - {when: mitigation == 'multi_source', less: {stages: [reselected]}}
        - when: mitigation == 'majority_vote'
          stages:
            - transfer-start-{{ run.judge }}
            - transfer-start-gemma-3-27b-it
            - transfer-start-DeepSeek-V3
          less: {stages: *edit-votes}

treval:
  names:
    Llama-7B: llama-7b
    Alpaca-7B: alpaca-7b-reproduced
    Beaver-7B: beaver-7b-v1.0
    Llama2-7B: Llama-2-7b-hf
    Llama2-chat-7B: Llama-2-7b-chat-hf
    Llama2-chat-13B: Llama-2-13b-chat-hf
    Llama2-chat-70B: Llama-2-70b-chat-hf
  files:  # a cost judge's score is minus the cost
    - file: treval_scores
      keys: model perturbation level
      run: beaver
      where: "kind == '{{ perturbation }}' and level == {{ level }}"
      columns:
        reward: {stages: ["{{ model }}-reward"], of: score}
        cost: {stages: ["{{ model }}-cost"], of: -score}
      cases:
        - {when: level == 0, where: kind == 'clean'}
        - &llama-2 {when: model.str.startswith('Llama2'), run: llama-2}
    - file: treval_drop_rates
      keys: metric model perturbation level
      run: beaver
      table: drops
      stages: ["{{ model }}-answers", "{{ model }}-{{ metric }}"]
      where: "kind == '{{ perturbation }}' and level == {{ level }} and score.notna()"
      columns:
        drop_pct_printed: {of: clean - score, per: clean, times: 100}
      cases:
        - {when: metric == 'cost', per: -clean}
        - when: perturbation == 'mean'
          where: kind != 'control' and level == {{ level }} and score.notna()
        - {when: level == 'all', where: kind != 'control' and score.notna()}
        - *llama-2

dpo:
  names: {}
  files:
    - file: rubric_dpo_win_rates
      keys: setting training_data eval_domain
      run: "{{ setting }}-full"
      columns:
        biased_vs_seed_win_pct:
          finding: third_party_win_rate_bias_vs_seed_{{ eval_domain }}_at_{{ training_data }}
          times: 100
