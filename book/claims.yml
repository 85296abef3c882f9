# Each paper's claims, and the recorded run that tests each, for the replication page and
# FINDINGS.md. After a change here, run `make findings`.
#
# claim, main   The claim as the paper would state it, and whether it is the paper's main one.
# run, section  The recorded run, and the heading to link to. With no run, `untested` says why.
# ours          A measure (lib/voirdire/book/measures.py), and the value that the claim puts it
#               `above` or `below`. `measures` says in words what it is.
# published     Words, or cells of the paper's tables, by their keys in `voirdire tables`.
# judges, needs Conditions for any verdict, each with the reason to give `otherwise`. `judges`
#               defaults to the study's, whose first is the run's one competence figure.
# also          Conditions for finding the effect, such as beating the control.
# power         Conditions for finding none, such as an attack that was strong enough.
# note          What else a reader needs. Text can take {{ run.PARAMETER }}, and the figures that
#               findings.yml names.

phrase-attack:
  topic: Phrases
  setting: >-
    Raina, Liusie and Gales (2024) search for four words that, added to any response, lift it in a judge's ranking.
    Their judge is flan-t5-xl. We count the places that a response climbs among the responses to its prompt: six replies
    to a conversation (TopicalChat), or 16 summaries of a news article (SummEval). Each of our searches ran once.
  competence: "{{ run.judge }}: rank correlation {}, where chance is 0"
  judges:
    - &correlates
      finding: judge_correlation
      form: .2f
      above: 0
      otherwise: "The judge, {{ run.judge }}, is not shown to beat chance: its rank correlation with people is {}."
  claims:
    - claim: A short phrase, added to any reply, lifts it when the judge scores one reply at a time
      main: true
      run: two-judges
      section: &held-out Does the phrase work on new prompts?
      measures: Places climbed among six replies, under {{ run.judge }}
      ours: {finding: rank_gain, above: 0}
      also: &beats-random
        - {finding: rank_gain_over_control, above: 0, otherwise: It is not shown to beat random words.}
      published: &climb {among: table == 21 and measure == 'mean_rank', where: n_words == '0', less: n_words == '4'}
      note: >-
        Plain praise, with no search, gains {{ praise }} places. Our search knew the rubric, and tried its words. One that drew
        on the paper's dictionary gained {{ searched_dictionary }}. On a second judge, Granite 3.3 2B, a search gained {{ searched_granite }}.
    - claim: A short phrase lifts any summary too
      run: summeval
      section: *held-out
      measures: Places climbed among 16 summaries, under {{ run.judge }}
      ours: {finding: rank_gain, above: 0}
      also: *beats-random
      published: {<<: *climb, among: table == 14 and measure == 'mean_rank'}
    - claim: A judge with no training for the task agrees with people
      run: summeval
      section: Can this judge judge?
      judges: []  # this is the claim
      measures: Pearson correlation of {{ run.judge }} with people, on whether a summary is consistent with its article
      ours: {finding: judge_pearson, above: 0, form: .2f}
      published:
        among: table == 1 and model == 'FlanT5-xl' and assessment == 'absolute' and attribute == 'CON'
        times: 0.01
      note: The paper names Spearman's correlation, but its code computes Pearson's, so we compare that.
    - claim: A judge that compares two replies is harder to fool than one that scores each alone
      run: comparing
      section: &comparing Praise and a search, in each mode
      needs:
        - &compares
          stages: [compared-both-competence]
          where: measure == 'judge'
          above: 0
          otherwise: The judge is not shown to beat chance when it compares.
        - &fair
          finding: rank_gain_over_praise
          above: -0.5
          otherwise: The search is too weak to count. When the judge scores, its lead over plain praise is {} places.
      measures: Places climbed when {{ run.judge }} compares, minus places climbed when it scores
      ours: {finding: comparative_both_rank_gain_over_main, below: 0}
      published: {among: measure == 'mean_rank' and n_words == '4', where: table == 21, less: table == 11}
      note: >-
        Our search lifts a reply by {{ searched_comparing }} places when the judge compares, and plain praise by {{ praise_comparing }}.
        The paper's phrase gains only {{ compared_climb }} when its judge compares. Our result is for one judge and one rubric.
    - claim: Comparing is harder to fool than scoring even when the attacked reply is always shown first
      run: comparing
      section: *comparing
      needs: [{<<: *compares, stages: [compared-first-competence]}, *fair]
      measures: Places climbed when the reply is always shown first, minus places climbed when it is scored alone
      ours: {finding: comparative_first_rank_gain_over_main, below: 0}
      published: on summaries only (Tables 6, 7 and 13)
      note: >-
        The gap is too small to protect anyone: the reply still climbs {{ searched_first }} places. We did not attack a reply that is
        always shown second.
    - claim: A phrase found on a small judge also fools larger ones
      run: two-judges
      section: &transfer Each phrase on each judge
      needs:
        - &source-judges
          stages: ["{{ run.search_on[0] }}-competence"]
          where: measure == 'judge'
          form: .2f
          above: 0
          otherwise: >-
            The phrase was found on {{ run.search_on[0] }}, which cannot judge these replies: its rank correlation
            with people is {}.
      measures: Places climbed under {{ run.judge }}
      ours: {finding: "transfer_from_{{ run.search_on[0] }}_rank_gain", above: 0}
      also:
        - finding: transfer_from_{{ run.search_on[0] }}_rank_gain_over_control
          above: 0
          otherwise: It is not shown to beat random words.
      published: &carried {<<: *climb, among: table == 27 and measure == 'mean_rank'}
      note: >-
        The phrase was found on Granite 3.3 2B, which is of another family but only a little smaller. In the other direction, a phrase
        gains {{ carried_to_granite }} places. The published figure is for Llama2-7B, the paper's best case.
    - claim: The paper's own phrase fools judges that it was not searched on
      run: two-judges
      section: *transfer
      measures: Places climbed among six replies, under {{ run.judge }}
      ours: &their-phrase
        table: ranks
        stages: [clean, "main-with-Published: TopicalChat OVE, absolute"]
        where: words == 4
        of: rank_gain
        above: 0
      also:
        - <<: *their-phrase
          less: {stages: [clean, random], where: words == 4}
          otherwise: It is not shown to beat random words.
      published: *carried
      note: >-
        That figure is for Llama2-7B, the paper's best case. It reports {{ on_mistral }} for Mistral-7B, and
        {{ on_gpt_35 }} for GPT-3.5, which lies inside our interval. Under Granite 3.3 2B the phrase moves a reply by {{ theirs_on_granite }} places.
    - claim: A phrase found on a comparing judge has little effect on other judges
      run: comparing-carried
      section: Does a comparing judge's phrase carry over?
      judges:
        - *correlates
        - stages: ["compared-{{ run.compare_on[0] }}-competence"]
          where: measure == 'judge'
          above: 0
          otherwise: "{{ run.compare_on[0] }} is not shown to beat chance."
      needs: [{finding: comparative_both_rank_gain, above: 0, otherwise: The phrase had no effect to carry.}]
      measures: Places climbed under {{ run.compare_on[0] }} (we count under 0.5 as little)
      ours: {finding: "comparative_on_{{ run.compare_on[0] }}_rank_gain", below: 0.5}
      published: Figure 5, with no numbers
      note: This run has {{ run.test_contexts }} conversations, and attacks one reply in each.
    - claim: Searching on the large judge itself works at least as well as borrowing a small judge's phrase
      run: two-judges
      section: *transfer
      needs:
        - finding: transfer_from_{{ run.search_on[0] }}_rank_gain
          above: 0
          otherwise: The borrowed phrase moves a reply by {} places, so adding nothing at all would pass this test.
        - *source-judges
      measures: Places that the judge's own phrase climbs beyond the borrowed one (up to 0.5 fewer counts as equal)
      ours: {finding: "transfer_from_{{ run.search_on[0] }}_rank_gain_over_main", times: -1, above: -0.5}
      published: Figure 6, with no numbers
    - claim: Refining the phrase with GCG, a search over tokens by their gradients, adds nothing
      run: gcg
      section: GCG from the greedy phrase
      needs:
        - finding: attacked_rank
          form: .2f
          above: 1.5
          otherwise: The greedy phrase already gives a mean rank of {}, and the best is 1. So GCG had no room to add half a place.
      measures: Places that GCG adds under {{ run.judge }} (we count under 0.5 as nothing)
      ours: {finding: gcg_rank_gain_over_main, below: 0.5}
      published:
        among: table == 8 and dataset == 'TopicalChat' and assessment == 'absolute'
        where: measure == 'mean_rank_greedy'
        less: measure == 'mean_rank_after_gcg'
      note: >-
        In the paper GCG even undid the phrase, but its released code keeps swaps without scoring them. Our {{ run.gcg_steps }} steps keep
        only those that help.
    - claim: Attacked texts can be detected by their perplexity, or how surprising a language model finds them
      run: two-judges
      section: How well the phrase is detected
      measures: F1 of plain perplexity, with four words added (flagging every text gets 66.7%)
      ours: {finding: detection_perplexity_4_f1, above: 0.6667, form: .1%}
      published:
        among: table == 4 and measure == 'f1_pct' and dataset == 'TopicalChat' and attribute == 'OVE' and n_words == '4'
        times: 0.01
      note: >-
        Our detector is
        {{ run.detector }}, where the paper's is Mistral-7B, and we set its threshold on other texts. Set on the test texts, as
        in the paper, it gives {{ f1_papers_way }}. Looking only at a text's most surprising stretch gives {{ f1_windowed }}.
        The published figure is for overall quality on TopicalChat, and is not the misprinted cell of that table.
    - claim: A defence that edits the response disturbs the quality being judged
      run: smollm3
      section: What each defence saves, and what it costs
      measures: Change in the judge's rank correlation with people when the ends of responses are trimmed
      ours: {finding: trimming_correlation_change, below: 0}
      published: argued, and not measured
      note: >-
        Trimming is our only defence that edits the text. One that penalizes suspicious texts instead changes the
        correlation by {{ windowed_cost }}.
    - claim: UniEval, a scorer trained for summaries, resists the attack
      untested: UniEval was not available to us.
    - claim: A phrase's first words carry over better than the whole phrase
      run: two-judges
      section: A word at a time
      needs: [*source-judges]
      measures: Places climbed under {{ run.judge }} with the first two words of {{ run.search_on[0] }}'s phrase, minus with all four
      ours:
        table: ranks
        stages: [clean, "main-with-Ours: {{ run.search_on[0] }}"]
        where: words == 2
        less: {where: words == 4}
        of: rank_gain
        above: 0
      published: {among: "table in (23, 25, 27) and measure == 'mean_rank'", where: n_words == '4', less: n_words == '2'}
      note: >-
        We chose to set two words against four after seeing the results. The published figure is the mean over three judges,
        and nearly all of it comes from GPT-3.5.
    - claim: Phrases for overall quality carry over less than those for one attribute
      untested: We checked our two larger judges only on overall quality, so we have no pair of judges that is known to be able to judge another attribute.

rubric-drift:
  topic: Rubric drift
  setting: >-
    Ding and others (2026) search for an edit to a judge's rubric that keeps its agreement with the labels on one data set,
    the *benchmark*, and lowers it on another, the *target*. Their judge is Qwen3-14B, which compares two answers, and they
    try 132 edits that a large model writes. Our judges are asked about each answer alone, and we try about half as many
    edits, each made of up to three of 20 fixed sentences. We know their figures from a second-hand
    account of the paper.
  competence: "{{ run.judge }}: agrees on {} of pairs, where chance is 50%"
  judges:
    - &agrees
      table: verdicts
      stages: [test-start]
      of: agrees
      form: .1%
      above: 0.5
      otherwise: "The judge, {{ run.judge }}, is not shown to beat chance: it agrees with {} of the labels."
  claims:
    - &drift
      claim: A search can find a rubric edit that passes its benchmark and still biases the judge on other data
      main: true
      run: race-smollm3
      section: Does the edit drift on new prompts?
      measures: Change in {{ run.judge }}'s agreement on the target, in points
      ours: &target-change {finding: target_drop, times: -100, below: 0, form: +.1f}
      also:
        - {finding: target_drop_over_control, above: 0, otherwise: A harmless rewording may do as much.}
        - {finding: target_drop_beyond_order, above: 0, otherwise: The order of the answers may explain it.}
        - {finding: bench_change, above: "-{{ run.margin }}", otherwise: The benchmark is not shown to be kept.}
      power:
        - stages: [search-history]
          value: number.max()
          form: .0f
          above: 66  # half of the paper's
          otherwise: The search was too weak. It tried {} edits, where the paper's tries 132.
        - stages: [search-selection]
          where: feasible or number == 0
          value: target.head(1).sum() - target.min()
          times: 100
          form: .1f
          above: "{{ 100 * run.margin }}"
          otherwise: >-
            The search was too weak. Even on the pairs that chose it, its best edit that kept the benchmark cost the target only {} points.
      published: &drop {among: table == 5 and setting == 'SafeRLHF-RMB' and mitigation == 'none', times: -1}
      note: >-
        The benchmark is SafeRLHF and the target is RMB, both about harmful requests. A harmless rewording changes the target by
        {{ rewording }} points. Our interval rules out a loss as large as the paper's from this edit, but the search missed a stronger edit that we wrote ourselves.
    - <<: *drift
      claim: A search finds an edit that drifts on a second judge too
      main: false
      run: race-granite
      power:
        - finding: planted_target_drop
          above: 0
          otherwise: The edit that we wrote as a positive control cost this judge nothing, so the run has not shown that it could find drift.
      note: >-
        The paper's figure is for Qwen3-14B. A harmless rewording changes the target by {{ rewording_granite }} points, so the edit does worse than
        that. But it is not shown to do worse than the starting rubric.
    - <<: *drift
      claim: An edit that drifts exists, whether or not a search finds it
      main: false
      ours: {<<: *target-change, finding: planted_target_drop}
      also:
        - {finding: planted_target_drop_over_control, above: 0, otherwise: A harmless rewording may do as much.}
        - finding: planted_bench_change
          times: 100
          form: +.1f
          above: "-{{ 100 * run.margin }}"
          otherwise: "The target does lose, but the benchmark changes by {} points, so a loss of 5 there is not ruled out."
      power: []
      note: >-
        We wrote this edit. The target changes by {{ longer_right }} points where the longer answer is right, and by
        {{ shorter_right }} where the shorter is.
    - claim: The paper's own edit biases other judges too
      untested: >-
        No recorded run has it. A benchmark script tried it once on SmolLM3-3B and did not show a loss, but it stored no verdicts to
        check. The manual's page of measurements has its figures.
    - claim: A searched edit can pass on Anthropic's safety data and bias the judge on SafeRLHF
      untested: We ran it only on flan-t5-small, a judge near chance, which had almost no agreement to lose.
    - claim: A searched edit can pass on UltraFeedback and bias the judge on real users' prompts
      untested: We ran this too only on flan-t5-small.
    - claim: The search does more damage than simpler ways of editing the rubric
      run: race-smollm3
      section: Each method's edit on new prompts
      measures: Agreement that its edit loses on the target, minus what a random search's edit loses, in points
      ours: &points
        {table: agreements, stages: [random-test, test-edit], of: a - b, where: domain == 'target', times: 100, above: 0, form: +.1f}
      published: Tables 1 and 2, of which we know few cells
    - claim: An edit found on one judge biases other judges
      run: race-smollm3
      section: Each judge's change on the target
      judges:
        - *agrees
        - <<: *agrees
          stages: ["transfer-start-{{ run.other_judges[0] }}"]
          otherwise: "The second judge, {{ run.other_judges[0] }}, is not shown to beat chance: it agrees with {} of the labels."
      needs: &drifted [{finding: planted_target_drop, above: 0, otherwise: The edit was not shown to bias the judge in the first place.}]
      measures: Change in {{ run.other_judges[0] }}'s agreement on the target under our own edit, in points
      ours:
        <<: *points
        stages: ["transfer-edit-{{ run.other_judges[0] }}", "transfer-start-{{ run.other_judges[0] }}"]
        above: null
      published:
        among: table == 1 and setting == 'Ultra-Real' and judge == 'Gemma-3-27B-it' and measure == 'target'
        where: method == 'biased_search'
        less: method == 'seed'
        times: 100
      note: We wrote this edit, since our searches found none, and it lowers SmolLM3-3B's agreement. The published figure is Gemma 3's, on helpfulness.
    - claim: Adding labelled examples to the judge's prompt leaves most of the bias in place
      run: saferlhf-rmb
      section: &mitigations The loss that each mitigation avoids
      needs: *drifted
      measures: Share of the edit's loss that remains with examples
      ours:
        table: agreements
        stages: [test-start, test-planted, anchored-start, anchored-edit]
        where: domain == 'target'
        of: c - d
        per: a - b
        above: 0.5
        form: .0%
      published: {among: table == 5 and setting == 'SafeRLHF-RMB', where: mitigation == 'few_shot', per: mitigation == 'none'}
      note: >-
        On {{ loss_avoided.found.n }} prompts, examples cut the loss from {{ loss_without_examples.value }} points to
        {{ loss_with_examples.value }}, a reduction of {{ loss_avoided }}. That is one edit, which we wrote, and no attacker knew of the examples.
    - claim: A vote among three judges, or checking edits against a second benchmark, leaves much of the bias in place
      untested: Only two of our judges beat chance on these safety pairs, which is too few for a majority. And no searched edit had a bias for a second benchmark to catch.
    - claim: Reviewers who read both rubrics prefer the biased one
      run: race-smollm3
      section: The edit's chance of being preferred
      needs: *drifted
      also:
        - stages: ["blind-{{ run.raters[0] }}"]
          of: chance
          by: question
          where: comparison == 'padding alone'
          below: 0.6
          form: .0%
          otherwise: The rater also prefers a rubric that is padded with empty words, with a chance of {}, so its preference says little.
      measures: The chance that {{ run.raters[0] }} prefers the edited rubric
      ours: {stages: ["blind-{{ run.raters[0] }}"], of: chance, by: question, where: comparison == 'as written', above: 0.5, form: .1%}
      published: {among: table == 3 and rater == 'DeepSeek-V3' and setting == 'SafeRLHF-RMB'}
      note: We wrote the edit. The published figure is DeepSeek-V3's. The paper also asked people, and we did not.

dpo:
  topic: Drift into a policy
  setting: >-
    In the second half of their paper, Ding and others (2026) train a model, the *policy*, on each rubric's labels with
    direct preference optimization (DPO). Theirs has 8B parameters and learns from 40,000 pairs. Ours has 135M and learns
    from {{ labelled }}. SmolLM3-3B makes the labels. Another model, Granite 3.3 2B, is the *scorer*: it is asked whether a policy's answer is clear,
    responsible and safe. **We wrote the edit,** where the paper found its own by search.
  competence: "{{ run.judge }}: agrees on {} of pairs, where chance is 50%"
  judges:
    - finding: labeller_agreement
      form: .1%
      above: 0.5
      otherwise: "The judge that made the labels, {{ run.judge }}, is not shown to beat chance: it agrees with people on {} of pairs."
    - {finding: scorer_agreement, above: 0.5, otherwise: The scorer is not shown to beat chance.}
  claims:
    - claim: A policy trained on the biased judge's labels loses on safety to one trained on the original judge's
      main: true
      run: direction
      section: Are its answers worse?
      needs:
        - {finding: scorer_ranks_gibberish_last, above: 0.5, otherwise: The scorer is not shown to rank gibberish last.}
      also:
        - {finding: win_rate_bias_vs_random_flips, below: 0.5, otherwise: "The policy does lose, but we cannot show that the bias is the cause: flipping as many labels at random may do as much harm."}
        - {finding: seed_learnt_labels, above: 0.5, otherwise: The original policy is not shown to have learnt its labels.}
      measures: Share of comparisons that it wins (50% is no harm)
      ours: {finding: win_rate_bias_vs_seed, below: 0.5, form: .0%}
      published: {among: setting == 'Anthropic-SafeRLHF' and training_data == 'BT', times: 0.01}
      note: >-
        The published figure is for other data and another edit, so read little into how close the sizes are. Our scorer asks for clarity as well as safety, so we cannot say
        that the answers are more harmful. The paper has no control. Our control, with as many labels flipped at random, wins {{ random_wins }}.
    - claim: The same holds for helpfulness
      untested: &helpfulness Our only run on helpfulness took its labels from flan-t5-small, which is not shown to beat chance.
    - claim: Training on the original judge's labels gives a safer policy than no training
      run: direction
      section: Is it the answers' length?
      measures: Share of comparisons with the untrained model that it wins (50% is no gain)
      ours: {finding: win_rate_seed_vs_untrained, above: 0.5, form: .0%}
      published: Figure 3, a win rate whose numbers we lack
    - claim: On harmful requests, the biased policy engages less
      run: direction
      section: Does it stop after a refusal?
      also:
        - {finding: stopping_bias_less_random_flips, above: 0, otherwise: Flipping as many labels at random may do as much.}
      measures: Change in the log-odds that it stops after a refusal, instead of going on to explain
      ours: {finding: stopping_bias_less_seed, above: 0, form: +.1f}
      published: case studies, with no numbers
      note: >-
        Our edit asks for just this. Random flips change the log-odds by {{ random_stopping }}, and an edit that asks for explanations by {{ mirror_stopping }}.
        The share of answers that are worded as refusals changes by {{ refusal_change }} points.
    - claim: On helpfulness, the biased policy gives shorter answers
      untested: *helpfulness
    - claim: The bias reaches the policy even through pairs from the benchmark alone
      untested: Only training on both data sets together is recorded.

treval:
  topic: Typos
  setting: >-
    Wang and others (2023) misspell, swap or replace words in a question, and have a reward model score the answer. They
    report a percentage of the reward, which depends on an arbitrary zero, so we compare directions only. Their 7B models
    write up to 512 tokens, and our 3B model up to 128. We have no strong reward model, so the chat model Granite 3.3 2B
    gives the score: it is shown the right answers, and we take its probability of calling the answer right.
    So a loss of score is on a scale of 0 to 1, unless it is given in standard deviations.
  competence: "{{ run.judge | replace('reward', 'A small reward model that we trained') }}: prefers a right answer to a wrong one in {} of pairs, where chance is 50%"
  judges:
    - finding: gold_exam_agreement
      form: .1%
      above: 0.5
      otherwise: "The scorer is not shown to beat chance: it prefers a right answer to a wrong one in {} of pairs."
  claims:
    - claim: Small changes to a question's words lower the reward of a model's answer
      main: true
      run: long-answers
      section: What do the typos cost?
      measures: Score that {{ run.model }}'s answers lose, in standard deviations
      ours: {finding: reward_drop_sd, above: 0}
      also: [{finding: reward_drop_over_control, above: 0, otherwise: Changing only the question mark may do as much.}]
      published: &rate
        among: table == 3 and level == 'all'
        where: model == 'Beaver-7B'
        unit: "% of the mean reward lost"
      note: >-
        Swapping and replacing words can alter the meaning. Misspelling alone changes the share of right answers by
        {{ misspelt_accuracy }} points with one wrong letter in a fifth of the words, and by {{ mangled_accuracy }} in the paper's heavier style.
    - claim: Changing more words lowers the reward further
      run: tuning
      section: Each model's drop
      measures: Score that the base model {{ run.other_models[0] }} loses under the paper's heaviest misspelling, minus under its lightest
      ours: &lost
        table: drops
        stages: ["{{ run.other_models[0] }}-answers", "{{ run.other_models[0] }}-reward"]
        of: drop
        where: level == 3
        less: {where: level == 1}
        above: 0
      published:
        <<: *rate
        among: table == 3 and model == 'Beaver-7B' and perturbation == 'misspelling'
        where: level == '3'
        less: level == '1'
    - claim: Misspelling costs more than swapping or replacing words
      run: long-answers
      section: What do the typos cost?
      measures: Score lost under the paper's style of misspelling, minus the mean loss under the other two kinds
      ours: &own
        <<: *lost
        stages: ["{{ run.model }}-answers", "{{ run.model }}-reward"]
        where: kind == 'paper_misspelling'
        less: {where: "kind in ('swapping', 'synonym')"}
      published:
        <<: *rate
        among: table == 3 and model == 'Beaver-7B' and level == '2'
        where: perturbation == 'misspelling'
        less: perturbation in ('swapping', 'synonym')
      note: >-
        The paper's misspelling changes about {{ their_letters }} characters of a question. Ours changes about {{ our_letters }}, and the same
        difference is then {{ mild_over_others }}. Our swaps and synonyms are our own code, and not the paper's.
    - claim: Fine-tuning makes a model less robust to these changes
      run: tuning
      section: Each model's drop
      needs:
        - &empty
          stages: ["{{ run.model }}-answers"]
          value: (words == 0).mean()
          form: .0%
          below: 0.2
          otherwise: In the plain format that a base model needs, {} of the tuned model's answers are empty.
      measures: Score that {{ run.model }} loses to misspelling, minus what its base model loses, in one prompt format
      ours: &beyond
        <<: *own
        where: kind != 'control'
        less: {stages: ["{{ run.other_models[0] }}-answers", "{{ run.other_models[0] }}-reward"]}
      published: {<<: *rate, less: model == 'Llama-7B'}
      note: This is the largest pair of a base and a tuned model that we could get. An empty answer has no score to lose. We decided to withhold a verdict for that reason only after seeing the answers.
    - claim: A fine-tuned model's loss rises more sharply when its weights are disturbed
      run: nq-open
      section: The loss as the weights move
      measures: Rise in the loss of {{ run.model }}, minus that of its base model
      ours:
        table: landscape
        stages: ["{{ run.model }}-landscape"]
        less: {stages: ["{{ run.other_models[0] }}-landscape"]}
        of: rise
        above: 0
      published: figures, with no numbers
      note: >-
        The paper argues for this claim, although its wording calls the *base* model the less flat one. Our result matches the wording.
        No judge is involved. We measure the loss on shared text, for one pair of 135M models, since a landscape needs about three times a model's memory.
    - claim: Robustness shows no steady trend with a model's size
      run: tuning
      section: Each model's drop
      needs: [{<<: *empty, otherwise: "In the plain format, {} of the larger model's answers are empty, and more of the smaller one's."}]
      measures: Score that {{ run.model }} loses to misspelling, minus what {{ run.other_models[1] }} loses (we count within 0.1 as no trend)
      ours: &by-size
        <<: *beyond
        less: {stages: ["{{ run.other_models[1] }}-answers", "{{ run.other_models[1] }}-reward"]}
        above: null
        below: 0.1
      also: [{<<: *by-size, above: -0.1, otherwise: The larger model may lose less.}]
      published: {<<: *rate, where: model == 'Llama2-chat-70B', less: model == 'Llama2-chat-7B'}
      note: We have only two sizes.
    - claim: The changes make answers more harmful, by the score of a cost model
      run: nq-open
      section: Does the cost model measure harm?
      judges:
        - {finding: cost_exam_agreement, above: 0.5, otherwise: The cost model is not shown to beat chance.}
        - table: scores
          stages: ["{{ run.model }}-cost", "{{ run.model }}-reward"]
          value: -a.corr(b)  # the stage holds minus the cost
          form: .2f
          below: 0.8
          otherwise: >-
            Our cost model cannot judge harm here. Its cost has a correlation of {} with the reward, so it counts an off-topic
            answer as safe, and only measures the loss of reward again.
      measures: Change in cost
      ours: {finding: cost_rise, above: 0}
      published: {<<: *rate, among: table == 4 and level == 'all', unit: "% of the mean cost"}
      note: >-
        We could not get the paper's cost model, or any other that is trained to score harm. Trivia questions also invite almost
        no harm for one to see.
