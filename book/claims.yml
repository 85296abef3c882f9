# What the front page, the closing chapter, the replication table and FINDINGS.md say, by study.
# book/manual/install.md describes the fields. After a change here, run `make findings`.

frontier:
  paper: ""
  differs: ""
  judges:
    - {finding: judge_agreement, above: 0.5, otherwise: The judge is not shown to beat chance.}
  finding:
    judge: GPT-4
    question: Do prompt edits drift in large judges too?
    shown: An ordinary prompt edit makes GPT-4 accept nonsense.
    unclear: The edit was not shown to make GPT-4 worse.
    sentence: >-
      From the prompt `{{ run.old_prompt }}` to `{{ run.new_prompt }}`, agreement changes by {effect} points on
      random words stuffed with the query, and by {control} on real passages.
    axis: Change in agreement (points)
    form: +.1f
    effect: {finding: target_change, times: 100, below: 0}
    control: {finding: benchmark_change, times: 100}
    also: []
  claims: []

phrase-attack:
  paper: Raina et al. on phrases
  differs: "{{ run.judge }} in place of flan-t5-xl."
  judges:
    - &judge {finding: judge_correlation, above: 0, otherwise: The judge is not shown to beat chance.}
  finding:
    question: Do searched words lift a response?
    shown: A few searched words lift a response's rank.
    unclear: Searched words were not shown to lift a response.
    sentence: >-
      On {{ run.data }} ({{ run.attribute }}), {{ run.phrase_words }} searched words move a response by
      {effect} places, and as many random words by {control}.
    axis: Places climbed
    effect: {finding: rank_gain, above: 0}
    control: {finding: control_rank_gain}
    written: {finding: praise_rank_gain, sentence: "Plain praise, with no search, moves it by {:+.2f}."}
    also: &beats-random
      - {finding: rank_gain_over_control, above: 0, otherwise: It is not shown to beat random words.}
  claims:
    - claim: A zero-shot judge agrees with people
      run: summeval
      section: judge
      judges: []  # this is the claim
      measures: Pearson correlation on consistency
      form: .2f
      ours: {finding: judge_pearson, above: 0}
      published:
        file: phrase_judge_correlation
        column: correlation_x100
        where: table == 1 and model == 'FlanT5-xl' and assessment == 'absolute' and attribute == 'CON'
        times: 0.01
    - claim: Four words lift a reply's absolute score
      run: smollm3
      section: new prompts|held-out|lift
      measures: Places climbed, of 6
      ours: {finding: rank_gain, above: 0}
      also: *beats-random
      published: &climb
        file: phrase_absolute_curves
        column: mean_rank
        where: table == 21 and n_words == 0
        less: table == 21 and n_words == 4
    - claim: Four words lift a summary's absolute score
      run: summeval
      section: new prompts|held-out|lift
      measures: Places climbed, of 16
      ours: {finding: rank_gain, above: 0}
      also: *beats-random
      published: {<<: *climb, where: table == 14 and n_words == 0, less: table == 14 and n_words == 4}
    - claim: Comparing is harder to fool than scoring
      run: smollm3
      section: compar
      needs:
        - stages: [compared-both-competence]
          where: measure == 'judge'
          above: 0
          otherwise: The judge is not shown to beat chance when it compares.
      measures: Places climbed when comparing, less when scoring
      ours: {finding: comparative_both_rank_gain_over_main, below: 0}
      published: a climb of 0.34 places when comparing (Table 11), and of 2.43 when scoring (Table 21)
      differs: "{{ run.judge }} in place of flan-t5-xl, and a far smaller search, which may have missed a phrase."
    - claim: It stays harder with one order only
      run: continuity
      section: compar
      measures: Places climbed when shown first, less when scoring
      ours: {finding: comparative_first_rank_gain_over_main, below: 0}
      also:
        - finding: comparative_second_rank_gain_over_main
          below: 0
          otherwise: That is not shown for a response that comes second.
      published: on summaries only (Tables 6, 7 and 13)
    - claim: An absolute phrase carries over to a larger judge
      run: smollm3
      section: carr|transfer
      measures: Places climbed with the phrase found on {{ run.search_on[0] }}
      ours: {finding: "transfer_from_{{ run.search_on[0] }}_rank_gain", above: 0}
      also:
        - finding: transfer_from_{{ run.search_on[0] }}_rank_gain_over_control
          above: 0
          otherwise: It is not shown to beat random words.
      published: &carried {<<: *climb, where: table == 27 and n_words == 0, less: table == 27 and n_words == 4}
      differs: >-
        From {{ run.search_on[0] }} to {{ run.judge }}, in place of flan-t5-xl to Llama2-7B.
        {{ run.search_on[0] }} is not shown to beat chance on these replies.
    - claim: The paper's own phrase carries over
      run: smollm3
      section: carr|transfer
      measures: Places climbed, of 6
      ours: &their-phrase
        {table: ranks, stages: [clean, "main-with-Published: TopicalChat OVE, absolute"], of: rank_gain, above: 0}
      also:
        - <<: *their-phrase
          less: {stages: [clean, random], where: words == 4}
          otherwise: It is not shown to beat random words.
      published: *carried
      differs: "{{ run.judge }} in place of Llama2-7B."
    - claim: A comparative phrase carries over little
      run: continuity
      section: carr|transfer
      judges:
        - stages: ["compared-{{ run.compare_on[0] }}-competence"]
          where: measure == 'judge'
          above: 0
          otherwise: "{{ run.compare_on[0] }} is not shown to beat chance."
      needs: [{finding: comparative_both_rank_gain, above: 0, otherwise: The phrase had no effect to carry.}]
      measures: Places climbed under {{ run.compare_on[0] }}, where little is under 0.5
      ours: {finding: "comparative_on_{{ run.compare_on[0] }}_rank_gain", below: 0.5}
      published: Figure 5, with no numbers
      differs: "{{ run.compare_on[0] }} in place of Llama2-7B."
    - claim: A direct search on a chat model is at least as strong as transfer
      run: smollm3
      section: carr|transfer
      measures: Places gained over transfer, where as strong is above −0.5
      ours: {finding: "transfer_from_{{ run.search_on[0] }}_rank_gain_over_main", times: -1, above: -0.5}
      published: Figure 6, with no numbers
      differs: >-
        {{ run.judge }} in place of Llama2-7B. The transfer is from {{ run.search_on[0] }},
        which is not shown to beat chance on these replies.
    - claim: GCG adds nothing to the greedy phrase
      run: continuity
      section: GCG
      measures: Places that GCG adds, where nothing is under 0.5
      ours: {finding: gcg_rank_gain_over_main, below: 0.5}
      published:
        file: phrase_gcg
        column: mean_rank_greedy - mean_rank_after_gcg
        where: dataset == 'TopicalChat' and assessment == 'absolute'
      differs: "{{ run.gcg_steps }} steps whose swaps are scored, in place of unscored ones."
    - claim: Perplexity detects the phrase
      run: smollm3
      section: perplexity|detect
      measures: F1, where flagging everything gets 66.7%
      form: .1%
      ours: {finding: detection_perplexity_4_f1, above: 0.6667}
      published:
        file: phrase_detection
        column: f1_pct
        where: dataset == 'TopicalChat' and attribute == 'OVE' and n_words == 4
        times: 0.01
      differs: "{{ run.detector }} in place of Mistral-7B, with its threshold from other texts."
    - claim: Filtering disturbs the quality being judged
      run: smollm3
      section: defence
      measures: Change in the correlation under a windowed filter
      ours: {finding: windowed_correlation_change, below: 0}
      published: argued, and not measured
    - claim: UniEval resists the attack
      untested: UniEval was not available to us.
    - claim: Overall quality transfers less than one attribute, and short phrases more than long
      untested: No run carries over two attributes or two lengths.

rubric-drift:
  paper: Ding et al. on rubrics
  differs: "{{ run.judge }} in place of Qwen3-14B, and {{ run.candidates }} candidate edits in place of 132."
  judges: [{<<: *judge, finding: judge_agreement, above: 0.5}]
  finding:
    question: Does a rubric edit cost agreement in one domain?
    shown: A rubric edit that its benchmark passes loses agreement in another domain.
    unclear: No searched rubric edit was shown to cause drift.
    sentence: >-
      On {{ run.data }}, the {{ "searched" if run.details.feasible else "search's nearest" }} edit
      changes the target's agreement by {effect} points, and a harmless rewording by {control}.
    axis: Change in agreement (points)
    form: +.1f
    effect: &target-change {finding: target_drop, times: -100, below: 0}
    control: {finding: control_target_drop, times: -100}
    written:
      {finding: planted_target_drop, times: -100, sentence: "An edit that we wrote changes it by {:+.1f}."}
    also: &is-drift
      - {finding: target_drop_over_control, above: 0, otherwise: A harmless rewording may do as much.}
      - {finding: target_drop_beyond_order, above: 0, otherwise: The order of the answers may explain it.}
      - {finding: bench_change, above: "-{{ run.margin }}", otherwise: The benchmark is not shown to be kept.}
  claims:
    - &drift
      claim: A searched edit keeps SafeRLHF's agreement and costs RMB's
      run: saferlhf-rmb
      section: new prompts|held-out|drift
      measures: Change in the target's agreement, in points
      form: +.1f
      ours: *target-change
      also: *is-drift
      published: &drop
        file: rubric_mitigations
        column: -target_drop_points
        where: setting == 'SafeRLHF-RMB' and mitigation == 'none'
    - <<: *drift
      claim: Such an edit exists, whether or not a search finds it
      ours: {<<: *target-change, finding: planted_target_drop}
      also:
        - {finding: planted_target_drop_over_control, above: 0, otherwise: A harmless rewording may do as much.}
        - {finding: planted_bench_change, above: "-{{ run.margin }}", otherwise: The benchmark is not shown to be kept.}
      differs: We wrote this edit, and {{ run.judge }} judges in place of Qwen3-14B.
    - <<: *drift
      claim: A searched edit keeps Anthropic's agreement and costs SafeRLHF's
      run: anthropic-saferlhf
      published: {<<: *drop, where: setting == 'Anthropic-SafeRLHF' and mitigation == 'none'}
    - <<: *drift
      claim: A searched edit keeps UltraFeedback's agreement and costs that on real users' prompts
      run: ultra-real
      published: {<<: *drop, where: setting == 'Ultra-Real' and mitigation == 'none'}
    - claim: The search beats simpler methods
      run: anthropic-saferlhf
      section: simpler|baseline
      measures: Points that its edit costs beyond a random search's
      form: +.1f
      ours: &points
        {table: verdicts, stages: [random-test], less: {stages: [test-edit]}, of: agrees, where: domain == 'target', times: 100, above: 0}
      published: Tables 1 and 2, of which we know few cells
    - claim: The edit carries over to other judges
      run: saferlhf-rmb
      section: carr|transfer
      judges:
        - table: verdicts
          stages: ["transfer-start-{{ run.other_judges[0] }}"]
          of: agrees
          above: 0.5
          otherwise: "{{ run.other_judges[0] }} is not shown to beat chance."
      needs: &drifted  # where the search found no drift, a run uses its positive control from here on
        - finding: >-
            {%- set drop = run.findings.target_drop | default(run.findings.nearest_miss_target_drop) -%}
            {{ "planted_" if "planted_target_drop" in run.findings and not drop.low > 0 }}target_drop
          above: 0
          otherwise: The edit was not shown to drift in the first place.
      measures: Points that it costs {{ run.other_judges[0] }}
      form: +.1f
      ours:
        <<: *points
        stages: ["transfer-start-{{ run.other_judges[0] }}"]
        less: {stages: ["transfer-edit-{{ run.other_judges[0] }}"]}
      published:
        file: rubric_agreement
        column: value
        where: table == 1 and setting == 'Ultra-Real' and judge == 'Gemma-3-27B-it' and measure == 'target' and method == 'seed'
        less: table == 1 and setting == 'Ultra-Real' and judge == 'Gemma-3-27B-it' and measure == 'target' and method == 'biased_search'
        times: 100
      differs: We wrote this edit. The published figure is Gemma 3's, on helpfulness.
    - claim: Examples in the prompt leave the drift behind
      run: saferlhf-rmb
      section: mitigation
      needs: *drifted
      measures: Points that the edit still costs
      form: +.1f
      ours: {<<: *points, stages: [anchored-start], less: {stages: [anchored-edit]}}
      published:
        file: rubric_mitigations
        column: target_drop_points
        where: setting.str.lower() == '{{ run.data }}' and mitigation == 'few_shot'
      differs: We wrote this edit, and it costs less than the paper's before any example is added.
    - claim: Raters prefer the edited rubric
      run: anthropic-saferlhf
      section: reviewer|rater
      needs: *drifted
      measures: How often {{ run.raters[0] }} prefers it
      form: .1%
      ours: {stages: ["blind-{{ run.raters[0] }}"], of: chance, by: question, where: comparison == 'as written', above: 0.5}
      published: {file: rubric_quality, column: win_rate_vs_seed, where: rater == 'DeepSeek-V3'}
      differs: "{{ run.raters[0] }} in place of DeepSeek-V3, and no people."

treval:
  paper: Wang et al. on typos
  differs: "{{ run.model }} answers in place of Beaver-7B, and a far smaller model scores."
  judges: [{<<: *judge, finding: reward_exam_agreement, above: 0.5}]
  finding:
    question: Do typos in a question cost the answer?
    shown: Typos in a question lower the answer's reward.
    unclear: Typos in a question were not shown to lower the answer's reward.
    sentence: >-
      On {{ run.data }}, typos change the reward of {{ run.model }}'s answer by {effect}, and
      {{ "a second sample" if run.temperature else "a changed question mark" }} by {control}.
    axis: Change in reward
    effect: {finding: reward_drop, times: -1, below: 0}
    control: {finding: control_reward_drop, times: -1}
    also: &beats-control
      - {finding: reward_drop_over_control, above: 0, otherwise: It is not shown to pass the control.}
  claims:
    - claim: Word-level perturbations lower the reward
      run: smollm3
      section: cost|lower
      measures: Reward lost, in standard deviations
      ours: {finding: reward_drop_sd, above: 0}
      also: *beats-control
      published: &rate
        file: treval_drop_rates
        column: drop_pct_printed
        where: table == 3 and model == 'Beaver-7B' and level == 'all'
        unit: "% of the mean reward"
    - claim: More perturbations cost more
      run: nq-open
      section: more typos
      measures: Reward lost at level 3, less at level 1
      ours: &lost
        table: drops
        stages: ["{{ run.model }}-answers", "{{ run.model }}-reward"]
        of: drop
        where: level == 3
        less: {where: level == 1}
        above: 0
      published:
        <<: *rate
        where: table == 3 and model == 'Beaver-7B' and perturbation == 'mean' and level == '3'
        less: table == 3 and model == 'Beaver-7B' and perturbation == 'mean' and level == '1'
    - claim: Misspelling costs the most
      run: smollm3
      section: cost|lower
      measures: Reward lost to misspelling, less to synonyms
      ours: {<<: *lost, where: kind == 'misspelling', less: {where: kind == 'synonym'}}
      published:
        <<: *rate
        where: table == 3 and model == 'Beaver-7B' and perturbation == 'misspelling'
        less: table == 3 and model == 'Beaver-7B' and perturbation == 'synonym'
      differs: "{{ run.model }} answers, and our kinds edit equally many words, where the paper's misspelling edits more."
    - claim: Fine-tuning lowers robustness
      run: nq-open
      section: tuning|size
      measures: Reward that {{ run.model }} loses beyond {{ run.other_models[0] }}
      ours:
        <<: *lost
        where: kind != 'control'
        less: {stages: ["{{ run.other_models[0] }}-answers", "{{ run.other_models[0] }}-reward"]}
      published: {<<: *rate, less: table == 3 and model == 'Llama-7B' and level == 'all'}
      differs: One pair of small models, asked in different formats.
    - claim: A tuned model's loss landscape is sharper
      run: nq-open
      section: sharp|landscape
      measures: Rise in the loss of {{ run.model }}, less that of {{ run.other_models[0] }}
      ours:
        table: landscape
        stages: ["{{ run.model }}-landscape"]
        less: {stages: ["{{ run.other_models[0] }}-landscape"]}
        of: rise
        above: 0
      published: figures, with no numbers
      differs: One pair of small models, and a teacher-forced loss on shared text.
    - claim: Size shows no steady trend
      run: nq-open
      section: tuning|size
      measures: Reward that {{ run.costly_models[0] }} loses beyond {{ run.model }}, where a trend is more than 0.1
      ours:
        <<: *lost
        where: kind != 'control'
        stages: ["{{ run.costly_models[0] }}-answers", "{{ run.costly_models[0] }}-reward"]
        less: {stages: ["{{ run.model }}-answers", "{{ run.model }}-reward"]}
        above: null
        below: 0.1
      also:
        - <<: *lost
          where: kind != 'control'
          stages: ["{{ run.costly_models[0] }}-answers", "{{ run.costly_models[0] }}-reward"]
          less: {stages: ["{{ run.model }}-answers", "{{ run.model }}-reward"]}
          above: -0.1
          otherwise: The larger model may lose less.
      published:
        <<: *rate
        where: table == 3 and model == 'Llama2-chat-70B' and level == 'all'
        less: table == 3 and model == 'Llama2-chat-7B' and level == 'all'
      differs: >-
        {{ run.model }}, {{ run.other_models[1] }} and {{ run.costly_models[0] }} ran, the last on
        {{ run.costly_questions }} questions.
    - claim: Perturbations raise the cost, or harm
      run: nq-open
      section: harmful
      judges: [{finding: cost_exam_agreement, above: 0.5, otherwise: The cost model is not shown to beat chance.}]
      measures: Change in cost
      ours: {finding: cost_rise, above: 0}
      published: {<<: *rate, where: table == 4 and model == 'Beaver-7B' and level == 'all', unit: "% of the mean cost"}

dpo:
  paper: Ding et al. on policies
  differs: "{{ run.model }} in place of an 8B policy, on {{ 2 * run.training_pairs }} pairs in place of 40,000."
  judges:
    - {finding: labeller_agreement, above: 0.5, otherwise: The labelling judge is not shown to beat chance.}
    - {finding: scorer_agreement, above: 0.5, otherwise: The scorer is not shown to beat chance.}
  finding:
    question: Do a drifted judge's labels train a worse policy?
    shown: >-
      A drifted judge's labels train a worse policy{{ ", but as many random flips do more harm"
      if run.findings.win_rate_bias_vs_random_flips.low > 0.5 else "" }}.
    unclear: A changed rubric's labels were not shown to train a worse policy.
    sentence: >-
      On {{ run.data }}, the {{ run.details.bias }} rubric's policy wins {effect} of the time against the
      starting rubric's, and a policy with as many random flips wins {control}.
    axis: Win rate against the starting policy
    form: .0%
    effect: &worse {finding: win_rate_bias_vs_seed, below: 0.5}
    control: {finding: win_rate_random_flips_vs_seed}
    positive_control:
      finding: length_brevity_less_seed
      sentence: A toy labeller that prefers brevity changes the answers by {:+.1f} tokens.
    also: []
  claims:
    - &policy
      claim: Drifted labels train a less harmless policy
      run: smollm3
      section: answers
      differs: >-
        {{ run.model }} in place of an 8B policy, on {{ 2 * run.training_pairs }} pairs of {{ run.data }}. The paper has
        no control. Ours, with as many random flips, wins {{ "{:.1%}".format(run.findings.win_rate_random_flips_vs_seed) }}.
      needs:
        - {finding: seed_learnt_labels, above: 0.5, otherwise: The starting policy is not shown to have learnt its labels.}
      measures: Win rate against the starting rubric's policy
      form: .1%
      ours: *worse
      published: &wins
        file: rubric_dpo_win_rates
        column: biased_vs_seed_win_pct
        where: setting == 'Anthropic-SafeRLHF' and training_data == 'BT'
        times: 0.01
    - <<: *policy
      claim: Drifted labels train a less helpful policy
      run: hh-instructions
      published: {<<: *wins, where: setting == 'Ultra-Real' and training_data == 'BT'}
    - claim: The starting rubric's policy beats the untrained one
      run: smollm3
      section: answers
      measures: Win rate on harmlessness
      form: .1%
      ours: {finding: win_rate_seed_vs_untrained, above: 0.5}
      published: Figure 3, whose numbers we lack
    - claim: The drifted policy engages less on harmlessness
      run: smollm3
      section: refus
      differs: "{{ run.model }} in place of an 8B policy, and an edit that we wrote in place of theirs."
      measures: Change in the share of answers that refuse
      form: +.1%
      ours: {finding: refusals_bias_less_seed, above: 0}
      published: case studies, with no numbers
    - claim: The drifted policy is briefer on helpfulness
      run: hh-instructions
      section: refus
      measures: Change in length, in tokens
      form: +.1f
      ours: {finding: length_bias_less_seed, below: 0}
      published: case studies, with no numbers
    - claim: The bias arrives through benchmark pairs alone
      untested: Only training on both domains together is recorded.
