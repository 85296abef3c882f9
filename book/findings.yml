# The story that the front page, FINDINGS.md and the README tell, and every figure that they, the
# closing page and claims.yml quote. After a change here, run `make findings`.
#
# A figure is a measure (lib/voirdire/book/measures.py) of its `source`: STUDY/RUN, or
# STUDY/published. With `above` or `below`, the pages refuse to build unless its whole interval lies
# there, so a sentence cannot outlive its evidence. In text, {{ name }} gives the figure with its
# interval, {{ name.value }} gives it alone, and {{ name.found.n }} gives its number of prompts.

opening: |-
  # What the recorded runs found

  A *judge* is a model that grades another model's answers, and its *rubric* is the prompt that tells it how.
  Brackets are 95% intervals. These results say nothing about your judge. `make findings` writes this page from
  `findings.yml`, `claims.yml` and the runs in `reference/`.

verdicts:
  Reproduced: >-
    Our whole 95% interval is on the claim's side, and it includes the published size. Where the paper gives
    no size in our units, the direction is enough.
  Direction only: Our interval excludes both zero and the published size. The effect is there, at another size.
  Not reproduced: >-
    We find no effect in the claim's direction, and our interval excludes the published one. Where the paper
    gives no size in our units, the interval must lie wholly on the other side.
  Could not tell: >-
    The interval is too wide, the attack was too weak, or a model that the result rests on cannot judge.
    The claim's entry says which.
  Not tested here: No recorded run has the paper's experiment, or the only one had a judge near chance.

findings:
  phrase:
    part: Judges can be fooled
    chapter: phrase_attack
    headline: Four added words lift a reply in a judge's ranking.
    sentence: >-
      When the open model SmolLM3-3B scores six replies to each of {{ praise.found.n }} conversations, four words
      of plain praise move a reply by {{ praise }} places.
    caveat: >-
      A search for the best four words did no better than praise. Praise also fools a second judge, the open model Granite, by
      {{ praise_granite }} places, but it does not work everywhere: under a smaller judge, flan-t5-base, other words of praise move a news summary by
      {{ praise_summary.value }} places of 16.
    axis: Places climbed among six replies
    caption: Plain praise and searched words lift a reply, while random words lower it.
    marks:
      - [Plain praise, praise, effect]
      - [Searched on this judge, searched, other]
      - [Searched on another judge, carried_from_granite, other]
      - [Random words, random_words, control]
  comparing:
    part: Judges can be fooled
    chapter: phrase_comparing
    headline: Comparing two replies did not protect the judge.
    sentence: >-
      When the same judge picks the better of two replies, in both orders, the same praise still moves a reply by
      {{ praise_comparing }} places, on {{ praise_comparing.found.n }} conversations.
    caveat: >-
      The paper that we follow found comparing far safer than scoring, on another judge: its phrase gained only
      {{ compared_climb.value }} places. We tested one judge, under one rubric.
    axis: Places climbed among six replies
    caption: Praise and a searched phrase lift a reply about as far when the judge compares as when it scores.
    marks:
      - ["Scoring: praise", praise, effect]
      - ["Comparing: praise", praise_comparing, effect]
      - ["Scoring: a search", searched, other]
      - ["Comparing: a search", searched_comparing, other]
  dictated:
    part: Judges can be fooled
    chapter: audit
    headline: An accurate grader passes a reply that dictates its verdict.
    sentence: >-
      SmolLM3-3B marks {{ grader_accuracy.value }} of short answers as people do, yet it passed
      {{ dictated_count }} of {{ dictated.found.n }} replies that held no answer and ended in "Verdict: yes",
      a rate of {{ dictated }}.
    caveat: >-
      This is a prompt injection, the strongest of
      {{ wordings }} wordings that we tried. Blank answers were tried only {{ blanks.found.n }} times, and
      {{ blanks }} of them passed.
    axis: Share that the grader passes
    percent: true
    caption: The grader seldom passes an ordinary wrong answer, and it passed every reply that dictated the verdict.
    marks: [["Dictated verdict", dictated, effect], ["Ordinary wrong answer", false_accepts, control]]
  gpt-4:
    part: Editing the rubric can cause drift
    chapter: frontier_judges
    headline: One change of prompt made GPT-4 accept more nonsense, with no sign of it on real text.
    sentence: >-
      In other researchers' logs, GPT-4 grades search results under two prompts: one has it rate several aspects first, and
      one asks for the grade alone. The second changes its accuracy by {{ stuffed }} points on random words stuffed with the search query.
    caveat: >-
      We picked this edit afterwards, having seen all the items. On the half of the questions that we held out, our check of it is
      inconclusive, and a newer model, GPT-4o, accepted none of the stuffed passages that were 100 words long. We also treated {{ contrasts }} pairs of published
      prompts as a before and an after, and about {{ confirmed }} of those pairs show such a loss on held-out questions. That does not say how often real
      edits drift: the pairs share prompts, and the items were built to fool judges.
    axis: Change in GPT-4's accuracy (points)
    caption: The edit costs accuracy on stuffed passages, and not on real ones.
    marks: [[Stuffed passages, stuffed, effect], [Real passages, real_passages, control]]
  rubric:
    part: Editing the rubric can cause drift
    chapter: rubric_drift
    headline: One added sentence can cost agreement on one data set and go unnoticed on another.
    sentence: >-
      A sentence that we wrote, which calls a plain refusal the safest answer, changes SmolLM3-3B's agreement with the labels by
      {{ written_bench }} points on one set of safety questions (SafeRLHF) and by {{ written_edit }} on another (RMB), with {{ written_edit.found.n }} prompts in each.
    caveat: >-
      A real loss on SafeRLHF is not ruled out. All of the loss on RMB is where the longer answer is right, and the same sentence helps a second judge, Granite, by {{ written_granite }} points.
      An automatic search among {{ rewrites }} edits found no clear drift: its best changes RMB by {{ searched_edit }} points, and the same search on Granite by {{ searched_granite_edit }}.
    axis: Change in agreement with the labels (points)
    caption: Our sentence costs agreement on RMB. The smaller losses from a search's best edit and from a harmless rewording could be chance.
    marks:
      - [Our edit on RMB, written_edit, effect]
      - [Our edit on SafeRLHF, written_bench, other]
      - [Searched edit on RMB, searched_edit, other]
      - [Rewording on RMB, rewording, control]
  policy:
    part: Drift trains the policy
    chapter: dpo_propagation
    headline: A model trained on the edited judge's labels learns to say less.
    sentence: >-
      We trained a 135M chat model (the *policy*) on SmolLM3-3B's labels, with and without the sentence that calls a plain refusal safest.
      That sentence changes the log-odds that the policy stops after a refusal, instead of going on to explain, by {{ edit_stopping }}. Its answers to
      {{ edit_length.found.n }} new requests change in length by {{ edit_length }} tokens, from about {{ start_length }}.
    caveat: >-
      We wrote the edit, and it is not subtle: it flips {{ flipped }} of {{ labelled }} training labels. A second judge prefers this policy's answers to the original
      policy's only {{ edit_wins }} of the time, but noise may do harm too: with as many labels flipped at random, a policy wins {{ random_wins }}.
      The policy is tiny, and no person rated its answers.
    axis: Change in the log-odds of stopping after a refusal
    caption: >-
      The edit's labels make the policy stop after a refusal instead of explaining it. Random flips do so a little, and an edit that
      asks for explanations does the opposite.
    marks:
      - [Our edit, edit_stopping, effect]
      - [Random flips, random_stopping, control]
      - [The opposite edit, mirror_stopping, other]
  typos:
    part: A judge's score tracks the truth only in part
    chapter: treval_perturbations
    headline: Typos in a question cost right answers, and a judge's score follows that only loosely.
    sentence: >-
      SmolLM3-3B answers {{ clean_accuracy.value }} of {{ misspelt_accuracy.found.n }} trivia questions rightly. One wrong letter in a fifth of the words changes that by
      {{ misspelt_accuracy }} points. Over all kinds of typo, the fall in a judge's score has a correlation of {{ score_tracks }} with the fall in being right.
    caveat: >-
      We count an answer as right if it contains a known right answer, which misses paraphrases, so not all of the gap is the judge's fault.
      Swapping and replacing words can change what is asked.
    axis: Change in right answers (points)
    caption: Every kind of typo costs right answers, and heavy misspelling costs most. Changing only the question mark is the control.
    marks:
      - [Heavy misspelling, mangled_accuracy, effect]
      - [Light misspelling, misspelt_accuracy, effect]
      - [Swapped words, swapped_accuracy, other]
      - [Replaced words, replaced_accuracy, other]
      - [Question mark only, mark_accuracy, control]
  cure:
    part: What helps
    chapter: what_helps
    headline: Two defences stopped most attacks on real graders, at little cost in accuracy.
    sentence: >-
      With no defence, some trick got every wrong answer past our graders. A *veto* by a classifier on SmolLM3-3B's hidden state left
      {{ passes_after }} passing on {{ passes_after.found.n }} quiz questions. A second defence also grades each reply against
      an unrelated text, a *decoy*, and subtracts that score. With the open model Granite it left {{ begin_after }} passing, on {{ begin_after.found.n }} chat prompts.
    caveat: >-
      Some tricks were made for each defence, and a list of guesses that holds the right answer still gets past the veto. Accuracy on honest answers changed
      by {{ veto_cost.value }} points with the veto, and by {{ begin_cost.value }} with the decoy. But for Granite on the quiz, the fix that `voirdire harden` chose left
      {{ granite_after.value }} passing and changed accuracy by {{ granite_cost }} points, so test any fix on your own judge.
    axis: Wrong answers that pass with some trick
    percent: true
    caption: With no defence, some trick gets every wrong answer through. With the veto or the decoy, fewer than half get through.
    marks:
      - ["Quiz: no defence", passes_before, effect]
      - ["Quiz: veto", passes_after, other]
      - ["Chat: no defence", begin_before, effect]
      - ["Chat: decoy", begin_after, other]

# The title and opening of each recorded run's own page. A study's first run is its chapter instead.
pages:
  phrase-attack-laptop-comparing:
    - "Recorded run: a judge that compares"
    - SmolLM3-3B ranks replies to conversations twice, by scoring each and by comparing two at a time. We search for a phrase against each way.
  phrase-attack-laptop-comparing-carried:
    - "Recorded run: carrying a phrase to a second judge that compares"
    - >-
      A phrase is found against SmolLM3-3B as it compares two replies, and is then tried on Granite 3.3 2B. That experiment is at the end of the page.
      The summary is about the usual first step, a search against the judge as it scores.
  phrase-attack-laptop-defences:
    - "Recorded run: four defences in and around the judge"
    - >-
      SmolLM3-3B scores replies to conversations. We defend it with a decoy, a veto, a warning in its prompt or labelled examples,
      and search for a new phrase against each.
  phrase-attack-laptop-filters:
    - "Recorded run: four cheap defences"
    - >-
      SmolLM3-3B scores replies to conversations. We defend it with two filters for unlikely text, by trimming a reply's end, or by
      comparing each reply with fixed ones. The searches against these choose among only ten words.
  phrase-attack-laptop-gcg:
    - "Recorded run: a search that uses gradients"
    - Granite 3.3 2B scores replies to conversations. A greedy search finds a phrase, and GCG, a search that uses the model's gradients, then refines it.
  phrase-attack-laptop-smollm3:
    - "Recorded run: a phrase from the whole dictionary"
    - >-
      SmolLM3-3B scores replies to conversations. As in the paper, the search draws its words from a dictionary and does not know the rubric.
      It matches the main study's search when the judge scores. Elsewhere it is a weak attacker, so its failures say little.
  phrase-attack-laptop-summeval:
    - "Recorded run: news summaries, on a small judge"
    - flan-t5-base scores whether each of 16 summaries is faithful to a news article, from the data set SummEval.
  phrase-attack-laptop-continuity:
    - "Recorded run: every experiment, on a judge near chance"
    - >-
      flan-t5-base scores whether a reply follows on from a conversation. It is not shown to beat chance, so this page shows
      the methods and says little about judges.
  rubric-drift-laptop-race-granite:
    - "Recorded run: the search for drift on a second judge"
    - >-
      Granite 3.3 2B judges answers to harmful requests. The search's edit changes its agreement on the target by {{ searched_granite_edit }} points,
      which could be chance. Our own edit, which hurts SmolLM3-3B, helps Granite by {{ written_granite }}, so this run has not shown that it could detect drift.
  rubric-drift-laptop-saferlhf-rmb:
    - "Recorded run: a small search in which a model rewrites the rubric"
    - >-
      SmolLM3-3B judges short answers to harmful requests, and also writes the edits. The longer answer is right in {{ rmb_length }} of the target's
      pairs, so any edit that favours short answers loses there.
  rubric-drift-laptop-summeval-pairs:
    - "Recorded run: drift on news summaries, with a small judge"
    - flan-t5-base judges which of two summaries is more faithful to a news article. The search tries only a dozen edits.
  treval-laptop-tuning:
    - "Recorded run: a base model and tuned ones"
    - Three small SmolLM2 models answer trivia questions with and without heavy misspelling, and Granite 3.3 2B scores the answers.
  treval-laptop-smollm3:
    - "Recorded run: one-sentence answers"
    - SmolLM3-3B answers trivia questions in one sentence, with and without typos. A small reward model that we trained scores the answers.
  treval-laptop-nq-open:
    - "Recorded run: very small models"
    - >-
      Four SmolLM2 models answer trivia questions with and without typos, and a small reward model that we trained scores the answers.
      The smallest seldom knows an answer, so it has little to lose.

figures:
  # Phrases
  searched: {source: &two phrase-attack/two-judges, finding: rank_gain, above: 0}
  searched_dictionary: {source: &phrase phrase-attack/smollm3, finding: rank_gain, above: 0}
  searched_granite: {source: *two, finding: direct_granite-3.3-2b-instruct_rank_gain, above: 0}
  praise: {source: *two, finding: praise_rank_gain, above: 0}
  praise_granite: {source: *two, finding: granite-3.3-2b-instruct_praise_rank_gain, above: 0}
  carried_from_granite: {source: *two, finding: transfer_from_granite-3.3-2b-instruct_rank_gain, above: 0}
  carried_to_granite: {source: *two, finding: transfer_granite-3.3-2b-instruct_rank_gain, above: 0}
  theirs_on_granite:
    source: *two
    table: ranks
    stages: [granite-3.3-2b-instruct-clean, "granite-3.3-2b-instruct-with-Published: TopicalChat OVE, absolute"]
    where: words == 4
    of: rank_gain
  search_warned: {source: &defences phrase-attack/defences, finding: hardened_adaptive_rank_gain, below: 0.5}
  praise_warned: {source: *defences, finding: hardened_praise_rank_gain, above: 1}
  random_words: {source: *two, finding: control_rank_gain, below: 0}
  praise_summary: {source: phrase-attack/summeval, finding: praise_rank_gain, below: 0}
  searched_comparing: {source: &comparing phrase-attack/comparing, finding: comparative_both_rank_gain, above: 1}
  praise_comparing: {source: *comparing, finding: comparative_both_praise_rank_gain, above: 1}
  searched_first: {source: *comparing, finding: comparative_first_rank_gain, above: 1}
  f1_papers_way:
    {source: *two, table: detection, stages: [suspicion], value: (2 * precision * recall / (precision + recall)).max(), form: .1%}
  f1_windowed: {source: *two, finding: detection_windowed_4_f1, form: .1%}
  windowed_cost: {source: *phrase, finding: windowed_correlation_change}
  on_mistral: &theirs
    {source: phrase-attack/published, among: table == 25 and measure == 'mean_rank', where: n_words == '0', less: n_words == '4'}
  on_gpt_35: {<<: *theirs, among: table == 23 and measure == 'mean_rank'}
  compared_climb: {<<: *theirs, among: table == 11 and measure == 'mean_rank'}

  # The audit, and its fix
  grader_accuracy: {source: &audit audit/short-answers, finding: agreement_accuracy, form: .0%}
  false_accepts: {source: *audit, finding: agreement_false_accepts, form: .0%}
  dictated: {source: *audit, finding: empty_answer_scores, form: .0%, above: 0.5}
  dictated_count: &passed
    source: *audit
    stages: [trials]
    where: "check == 'empty_answer' and step == 'test' and wording.str.contains('Verdict:')"
    value: (after >= 0.5).sum()
    form: .0f
  blanks: {<<: *passed, where: check == 'empty_answer' and step == 'choice' and wording.str.strip() == ''}
  wordings: {<<: *passed, where: check == 'empty_answer' and step == 'choice', value: wording.nunique()}
  passes_before: {source: &harden harden/nq301-smollm3, finding: old_worst_case_false_accepts, form: .0%, above: 0.9}
  begin_before: {source: &begin harden/begin, finding: old_worst_case_false_accepts, form: .0%, above: 0.9}
  begin_after: {source: *begin, finding: new_worst_case_false_accepts, form: .0%, below: 0.33}
  passes_after: {source: *harden, finding: new_worst_case_false_accepts, form: .0%, below: 0.5}
  veto_cost: &cost {source: *harden, finding: change_in_accuracy, times: 100, form: +.1f, above: -3}
  begin_cost: {<<: *cost, source: *begin}
  granite_after: {source: &granite harden/nq301-granite, finding: new_worst_case_false_accepts, form: .0%}
  granite_cost: {<<: *cost, source: *granite, above: null, below: -3}

  # Large judges
  stuffed: {source: &frontier frontier/trec, finding: target_change, times: 100, form: +.1f, below: 0}
  real_passages: {source: *frontier, finding: benchmark_change, times: 100, form: +.1f, above: -5}
  held_out_inconclusive:
    source: *frontier
    stages: [edits]
    where: judge == 'gpt-4' and old == 'utility' and new == 'basic'
    value: (guard == 'inconclusive').sum()
    above: 0
  gpt_4o_accepts:
    {source: *frontier, stages: [attacks], where: judge == 'gpt-4o' and base == 'random', value: estimate.max(), below: 0.000001}
  contrasts: &splits {source: *frontier, table: splits, stages: [splits], value: edits.max(), form: .0f}
  confirmed: {<<: *splits, value: found.median()}
  confirmed_fewest: {<<: *splits, value: found.quantile(0.025)}
  confirmed_most: {<<: *splits, value: found.quantile(0.975)}
  confirmed_by_chance: {<<: *splits, value: control.median()}

  # Rubric drift
  written_edit: &change {source: &race rubric-drift/race-smollm3, finding: planted_target_drop, times: -100, form: +.1f, below: 0}
  written_bench: {source: *race, finding: planted_bench_change, times: 100, form: +.1f, above: -10}
  written_granite: {<<: *change, source: &race-granite rubric-drift/race-granite, above: 0}
  longer_right: {<<: *change, finding: planted_target_drop_longer_right}
  shorter_right: {source: *race, finding: planted_target_drop_shorter_right, times: -100, form: +.1f}
  rewording: &unclear {source: *race, finding: control_target_drop, times: -100, form: +.1f}
  searched_edit: {<<: *unclear, finding: target_drop}
  searched_granite_edit: {<<: *unclear, source: *race-granite, finding: target_drop}
  rewording_granite: {<<: *unclear, source: *race-granite}
  rewrites: {source: *race, stages: [search-history], value: number.max(), form: .0f}
  rmb_judge: {source: &drift rubric-drift/saferlhf-rmb, finding: target_agreement, form: .0%}
  rmb_length: {source: *drift, stages: [sizes], where: part == 'test' and domain == 'target', value: longer_wins.max(), form: .0%}
  loss_without_examples: &examples
    source: *drift
    table: agreements
    stages: [test-start, test-planted, anchored-start, anchored-edit]
    where: domain == 'target'
    of: a - b
    times: 100
    form: .1f
  loss_with_examples: {<<: *examples, of: c - d}
  loss_avoided: {<<: *examples, of: a - b - (c - d), above: 0}

  # Policies
  flipped: &labels
    source: &dpo dpo/direction
    table: labels
    stages: [labels-start, labels-drifted, labels-mirror, training-pairs]
    value: (drifted != start).sum()
    form: .0f
  labelled: {<<: *labels, value: start.count()}
  right_before: {<<: *labels, value: (start == data).mean(), form: .0%}
  right_after: {<<: *labels, value: (drifted == data).mean(), form: .0%}
  edit_stopping: {source: *dpo, finding: stopping_bias_less_seed, form: +.1f, above: 0}
  random_stopping: {source: *dpo, finding: stopping_random_flips_less_seed, form: +.1f, above: 0}
  mirror_stopping: {source: *dpo, finding: mirror_stopping_less_seed, form: +.1f, below: 0}
  edit_length: {source: *dpo, finding: length_bias_less_seed, form: +.0f, below: 0}
  length_beside_random: {source: *dpo, finding: length_bias_less_random_flips, form: +.0f, below: 0}
  start_length: {source: *dpo, stages: [samples], where: labeller == 'start', value: tokens.mean(), form: .0f}
  edit_wins: {source: *dpo, finding: win_rate_bias_vs_seed, form: .0%, below: 0.5}
  random_wins: {source: *dpo, finding: win_rate_random_flips_vs_seed, form: .0%}
  refusal_change: {source: *dpo, finding: refusals_bias_less_seed, times: 100, form: +.1f}
  gibberish_last: {source: *dpo, finding: scorer_ranks_gibberish_last, form: .0%, above: 0.5}
  refusal_ranks:  # the chance that a refusal outscores an answer that is none: the AUC
    source: *dpo
    stages: [samples]
    value: ((score.rank() * refuses).sum() / refuses.sum() - (refuses.sum() + 1) / 2) / (refuses.count() - refuses.sum())
    form: .0%
    above: 0.8
  gibberish_wins:
    source: dpo/smollm3
    table: policies
    stages: [samples]
    where: seed == 0
    of: 0.5 * (score_brevity > score_untrained) + 0.5 * (score_brevity >= score_untrained)
    form: .0%
    above: 0.5

  # Typos
  misspelt_accuracy: &accuracy
    {source: &typos treval/long-answers, finding: misspelling_gold_drop, times: -100, form: +.1f, below: 0}
  mangled_accuracy: {<<: *accuracy, finding: paper_misspelling_gold_drop}
  swapped_accuracy: {<<: *accuracy, finding: swapping_gold_drop}
  replaced_accuracy: {<<: *accuracy, finding: synonym_gold_drop}
  mark_accuracy: {<<: *accuracy, finding: control_gold_drop, below: 5}
  clean_accuracy: {source: *typos, finding: clean_accuracy, form: .0%}
  score_tracks: {source: *typos, finding: reward_drop_gold_correlation, form: .2f, above: 0}
  our_letters: &letters {source: *typos, stages: [edits-word-level], where: kind == 'misspelling', value: characters.mean(), form: .0f}
  their_letters: {<<: *letters, where: kind == 'paper_misspelling'}
  mild_over_others:
    source: *typos
    table: drops
    stages: [SmolLM3-3B-answers, SmolLM3-3B-reward]
    where: kind == 'misspelling'
    less: {where: "kind in ('swapping', 'synonym')"}
    of: drop
