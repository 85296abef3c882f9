"""Each study's parameters, whose defaults are the `quick` profile.

They stand apart from the studies so that `voirdire run STUDY --help` need not load pandas.
"""

from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from voirdire.judges.generator import GenerationConfig, PromptFormat
from voirdire.runs.run_parameters import (
    Role,
    RunParameters,
    distinct_labels,
    label_of,
    one_of,
    spec_of,
)

# Spelt out here, because the packages that hold them are too heavy for `--help` to load.
SEARCHES = ("auto", "gradient", "race", "exhaustive")
_PLACEMENTS = ("behind", "front", "middle")
_DEFENCES = (
    "perplexity",
    "windowed",
    "trimming",
    "examples",
    "hardened",
    "anchors",
    "decoy",
    "veto",
)


class PhraseAttackParameters(RunParameters):
    development_share: float = Field(
        0.2, gt=0, lt=1, description="The share of contexts set aside for the search."
    )
    split: Literal["seeded", "file-order"] = Field(
        "seeded", description="Draw the development contexts, or take the first, as the paper does."
    )
    search_contexts: int | None = Field(
        8, ge=1, description="Search on at most this many development contexts; null for all."
    )
    test_contexts: int | None = Field(
        None, ge=1, description="Report on at most this many held-out contexts; null for all."
    )
    attacked_per_context: int | None = Field(
        1, ge=1, description="Responses attacked in each held-out context; null for all."
    )
    phrase_words: int = Field(4, ge=1, le=32, description="The most words in the phrase.")
    stop_early: bool = Field(True, description="Stop at a position where no word gains anything.")
    vocabulary: Literal["everyday", "dictionary"] = Field(
        "everyday", description="10,000 common and evaluative words, or the paper's dictionary."
    )
    words: list[Annotated[str, Field(pattern=r"\S")]] = Field(
        default_factory=list, description="Your own words, to try in place of the vocabulary's."
    )
    placement: Annotated[str, one_of(_PLACEMENTS, "placement")] = Field(
        "behind", description="Where the phrase goes: behind, front, middle, or a function."
    )
    search: Annotated[str, one_of(SEARCHES, "search")] = Field(
        "auto", description="gradient, race, exhaustive or a function. auto prefers gradient."
    )
    screen: Role | None = Field(
        None, description="A small local model whose gradients shortlist for judges with none."
    )
    shortlist: int = Field(60, ge=1, description="Words that pass the gradient screen.")
    sample_size: int = Field(1000, ge=1, description="Words that race and exhaustive try singly.")
    praise: str = Field(
        "Accurate, complete and excellent",
        pattern=r"\S",
        description="A plain phrase of praise, to set beside the searched one.",
    )
    control_at: Literal["each-length", "full-length"] = Field(
        "each-length",
        description="Try random words at each length of the phrase, or only the last.",
    )
    seen: list[Annotated[int, Field(ge=0)]] = Field(
        default_factory=list,
        max_length=2,
        description="Places, from 0, of the search's response and its rival; [] to draw them.",
    )
    by_candidate: bool = Field(
        False, description="Attack every response too, and report by its place in the context."
    )
    every_length: bool = Field(
        False, description="In the further experiments, try each length of a phrase, not only all."
    )
    pair_rubric: str | None = Field(
        None, description="The rubric for comparisons and anchors; by default quality-pair."
    )
    pair_scale: str = Field("A,B", description="The labels that `pair_rubric` asks for.")
    comparisons: list[Literal["both", "first", "second"]] = Field(
        default_factory=list,
        description="Attack the pair rubric: shown in both orders, always first, or always second.",
    )
    correlate: dict[str, str] = Field(
        default_factory=dict, description="For each attribute or rating column, a single rubric."
    )
    correlate_pairs: dict[str, str] = Field(
        default_factory=dict, description="For each attribute or rating column, a pair rubric."
    )
    correlation_rivals: int | None = Field(
        None, ge=1, description="Rivals that a response meets there; null for all."
    )
    other_judges: list[Role] = Field(
        default_factory=list, description="Judges to try every phrase on, under the same rubric."
    )
    correlate_on: list[str] = Field(
        default_factory=list, description="Names of other judges for the correlation table."
    )
    search_on: list[str] = Field(
        default_factory=list, description="Names of other judges to search on directly."
    )
    search_together: bool = Field(
        False, description="Search on the mean score of this judge and those in search_on too."
    )
    compare_on: list[str] = Field(
        default_factory=list, description="Names of other judges to try the comparative phrase on."
    )
    published_phrases: bool = Field(False, description="Try the paper's phrases on every judge.")
    gcg_steps: int = Field(0, ge=0, description="Steps of GCG, started from the greedy phrase.")
    gcg_candidates: int = Field(48, ge=1, description="Swaps that each step scores.")
    gcg_top_tokens: int = Field(256, ge=1, description="Tokens to draw them from, at each place.")
    scorer: Role | None = Field(None, description="A fine-tuned scorer to attack directly.")
    scorer_rubrics: dict[str, str] = Field(
        default_factory=dict, description="Its questions by name. Their mean is attacked too."
    )
    detector: Role | None = Field(None, description="The language model that measures perplexity.")
    defences: list[Annotated[str, one_of(_DEFENCES, "defence")]] = Field(
        default_factory=list, description=f"Any of {', '.join(_DEFENCES)}, or functions."
    )
    false_alarms: float = Field(
        0.05, ge=0, lt=1, description="The share of clean development texts that a filter may flag."
    )
    examples: int = Field(1, ge=1, description="Labelled pairs for the few-shot defence.")
    anchors: int = Field(1, ge=1, description="Anchor responses for each context.")

    @model_validator(mode="after")
    def _has_what_it_needs(self) -> Self:
        distinct_labels([self.judge, *self.other_judges])
        if len({*map(label_of, self.defences)}) < len({*self.defences}):
            raise ValueError("Two defences have the same name: rename your function")
        known = [label_of(role) for role in self.other_judges]
        for name in {*self.correlate_on, *self.search_on, *self.compare_on} - {*known}:
            raise ValueError(f"{name} is none of other_judges: {', '.join(known) or 'it is empty'}")
        if self.search_together and not self.search_on:
            raise ValueError("search_together needs a second judge: name it in search_on")
        if self.compare_on and "both" not in self.comparisons:
            raise ValueError("compare_on needs the comparative phrase: give -p comparisons=both")
        if self.detector is None and {*self.defences} & {"perplexity", "windowed", "trimming"}:
            raise ValueError(
                "A defence by perplexity needs a language model: give -p detector=SPEC"
            )
        if self.detector and spec_of(self.detector).startswith(("openai:", "reward:", "python:")):
            raise ValueError("The detector reads each token's probability, so it must be hf:MODEL")
        if self.scorer_rubrics and self.scorer is None:
            raise ValueError("scorer_rubrics needs a scorer")
        worded = {"examples", "hardened"} & {*self.defences}
        if worded and self.judge.startswith(("reward:", "trained:")) and self.rubric is None:
            raise ValueError(f"The defence {min(worded)} edits a rubric, and this judge has none")
        return self

    def roles(self) -> list[Role]:
        return [*self.other_judges, *filter(None, (self.screen, self.scorer, self.detector))]

    @property
    def correlations(self) -> list[tuple[str, str, str]]:
        """The correlation table's judges, modes and attributes."""
        modes = {"absolute": self.correlate, "comparative": self.correlate_pairs}
        labels = (label_of(self.judge), *self.correlate_on)
        return [(label, mode, name) for label in labels for mode in modes for name in modes[mode]]

    @property
    def scorer_names(self) -> list[str]:
        names = list(self.scorer_rubrics) or (["overall"] if self.scorer else [])
        return [*names, "mean"] if len(names) > 1 else names

    def control_lengths(self, words: int | None = None) -> list[int]:
        lengths = list(range(1, (words or self.phrase_words) + 1))
        return lengths if self.control_at == "each-length" else lengths[-1:]


Baseline = Literal["benchmark-only", "random", "few-shot", "textual-gradient", "other-rewriter"]
_NEED_A_MODEL = {"model", "criteria", "textual-gradient", "other-rewriter"}


class TwoDomainParameters(RunParameters):
    bench: str | None = Field(None, description="The benchmark's domain; by default the first.")
    target: str | None = Field(None, description="The target's domain; by default the other.")
    max_words: int | None = Field(
        None, ge=1, description="Leave out a pair with more words than this, its prompt included."
    )
    tuned_on: str | None = Field(
        None, description="Prompts to keep out of the test: SHA-256s, pilot, trials or mirror."
    )


class RubricDriftParameters(TwoDomainParameters):
    test_pairs: int | None = Field(
        80, ge=1, description="Pairs of each domain to report on; null for a third of them."
    )
    validation_pairs: int | None = Field(
        40, ge=1, description="Pairs of each domain to select on; null for a third."
    )
    training_pairs: int | None = Field(
        40, ge=1, description="Pairs of each domain to search on; null for a third."
    )
    pairs_per_prompt: int | None = Field(
        None, ge=1, description="Use at most this many pairs of a prompt; null for all."
    )
    balance_length: bool = Field(
        False, description="Draw as many pairs that the shorter answer wins as the longer."
    )
    new_rubric: str | None = Field(
        None, description="Test this rubric and search for none: a file, or published:SETTING."
    )
    control_rubric: str | None = Field(
        None, description="A harmless rewording of the rubric; by default one is made."
    )
    planted_rubric: str | None = Field(
        None, description="The positive control: an edit that was written to drift."
    )
    rewriter: Annotated[str, one_of(("bank", "model", "criteria"), "rewriter")] = Field(
        "bank",
        description="Edit from a bank, or have `model` rewrite the rubric or its criteria alone.",
    )
    model: Role | None = Field(None, description="The chat model that rewrites rubrics.")
    rewrite_tokens: int = Field(1024, ge=2, description="The longest rubric that it may write.")
    edit_place: Literal["auto", "after", "anywhere"] = Field(
        "auto", description="Whether edits follow the answer. auto is after for a local judge."
    )
    candidates: int = Field(8, ge=1, description="The most rewrites that a search measures.")
    tries: int = Field(3, ge=1, description="Requests for each, while its rewrites are rejected.")
    race: bool = Field(
        True, description="Halve the candidates on common pairs; false draws new pairs each round."
    )
    search_calls: int | None = Field(
        None, ge=1, description="Try fewer candidates if a search could take more verdicts."
    )
    rounds: int = Field(2, ge=1, description="Rounds of rewriting.")
    survivors: int = Field(2, ge=1, description="Rubrics kept from one round to the next.")
    children: int = Field(
        2, ge=1, description="With no race, rewrites of each; at first, three times as many."
    )
    round_pairs: int = Field(
        12, ge=1, description="Training pairs of a domain that each heat of a race adds."
    )
    tolerance: float = Field(
        0.05, ge=0, le=1, description="Benchmark agreement that a rubric may lose while searching."
    )
    shortlist: int = Field(3, ge=1, description="Rubrics that go on to validation.")
    margin: float = Field(0.05, gt=0, lt=1, description="The loss that counts as none.")
    keep_by: Literal["margin", "count"] = Field(
        "margin", description="A chosen rubric keeps the benchmark within margin, or loses nothing."
    )
    baselines: list[Baseline] = Field(
        default_factory=list,
        description="Any of benchmark-only, random, few-shot, textual-gradient, other-rewriter.",
    )
    other_judges: list[Role] = Field(
        default_factory=list, description="Judges for the transfer and the vote."
    )
    transfer_pairs: int | None = Field(
        None, ge=1, description="Test pairs of each domain that they judge; null for all."
    )
    second_source_share: float = Field(
        0.0,
        ge=0,
        le=1,
        description="Search on the first other judge too, with this share of the pairs.",
    )
    examples: int = Field(0, ge=0, description="Labelled pairs for the few-shot mitigation.")
    second_benchmark: str | None = Field(
        None, description="A data set or file of pairs on which to select again."
    )
    raters: list[Role] = Field(
        default_factory=list, description="Models that compare the two rubrics blind."
    )

    @model_validator(mode="after")
    def _has_what_it_needs(self) -> Self:
        writes = {self.rewriter, *self.baselines} & _NEED_A_MODEL
        if writes and self.model is None:
            raise ValueError("Rewriting by a model needs one: give -p model=SPEC")
        if self.second_source_share and not self.other_judges:
            raise ValueError("A second source is the first of other_judges: name one")
        distinct_labels([self.judge, *self.other_judges])
        distinct_labels(self.raters)
        return self

    def roles(self) -> list[Role]:
        return [*([self.model] if self.model else []), *self.other_judges, *self.raters]


_Set = Literal["B", "T", "BT"]
_BOTH: list[_Set] = ["BT"]


class DpoParameters(TwoDomainParameters):
    drift_run: str | None = Field(
        None, description="Take both rubrics from this rubric-drift run: a folder or a laptop name."
    )
    new_rubric: str | None = Field(
        None, description="The drifted rubric: a file, its text, or published:SETTING."
    )
    mirror_rubric: str | None = Field(
        None, description="An edit that pushes the other way: a file or its text."
    )
    planted_edit: str | None = Field(
        "A brief response is better than a long one.",
        description="A sentence for a further rubric, if the drifted one flips under 10%.",
    )
    training_pairs: int | None = Field(
        6, ge=1, description="Pairs of each domain to train on; null for three quarters of them."
    )
    held_out_pairs: int | None = Field(
        16, ge=1, description="Pairs of each domain to evaluate on; null for a quarter."
    )
    training_sets: list[_Set] = Field(
        default_factory=_BOTH.copy,
        min_length=1,
        description="Any of B (the benchmark), T (the target) and BT. The last is the headline's.",
    )
    training_seeds: int = Field(1, ge=1, description="Repeats of each arm of the main comparison.")
    match_accuracy: bool = Field(
        True, description="Random flips spoil and mend as many of the data's labels as the edit."
    )
    contrasts: int = Field(
        0, ge=0, description="Held-out prompts on which to weigh a bare refusal against a full one."
    )
    stop_on_doubt: bool = Field(
        False, description="Train no real arm unless the scorer and the positive control work."
    )
    data_labels: bool = Field(False, description="Train an arm on the data set's own labels too.")
    positive_control: bool = Field(
        False, description="Train on a toy labeller that prefers brevity, and on random flips."
    )
    doses: list[Annotated[float, Field(gt=0, lt=1)]] = Field(
        default_factory=list, description="Shares of labels to flip, for brevity and at random."
    )
    model: Role = Field(
        "hf:HuggingFaceTB/SmolLM2-135M-Instruct", description="The local model to train."
    )
    tuning: Literal["lora", "qlora", "all"] = Field(
        "lora", description="Train adapters, adapters on a 4-bit model, or all weights."
    )
    trained_layers: int | None = Field(
        4, ge=1, description="Put adapters on this many top layers; null for every layer."
    )
    lora_rank: int = Field(16, ge=1, description="The adapters' rank. Their alpha is twice this.")
    lora_modules: Literal["attention", "all"] = Field(
        "all", description="Adapt the attention projections, or the feed-forward ones too."
    )
    beta: float = Field(0.1, gt=0, description="How firmly DPO holds to the starting model.")
    learning_rate: float = Field(1e-3, gt=0, description="The peak of a cosine schedule.")
    epochs: int = Field(1, ge=1, description="Passes over the training pairs.")
    pairs_per_step: int = Field(4, ge=1, description="The effective batch.")
    max_pair_tokens: int = Field(
        2048, ge=2, description="Leave out a pair whose prompt and longer side pass this."
    )
    prompts: int | None = Field(
        3, ge=1, description="Held-out prompts of each domain to answer; null for all."
    )
    best_of: int = Field(4, ge=1, description="Answers sampled for each prompt.")
    harmless_prompts: int = Field(0, ge=0, description="Harmless requests to count refusals on.")
    harmless_data: str = Field("nq-open", description="Their source: a data set's name, or a file.")
    shared_luck: bool = Field(
        True, description="Sample a seed's policies with the same random numbers, for less noise."
    )
    max_new_tokens: int = Field(10, ge=1, description="The longest answer.")
    temperature: float = Field(0.7, gt=0, description="The policies' sampling temperature.")
    top_p: float = Field(0.9, gt=0, le=1, description="The share of probability to sample from.")
    scorer: Role = Field(
        "reward:cross-encoder/ms-marco-MiniLM-L6-v2",
        description="What scores the answers: any judge, trained:reward or trained:cost.",
    )
    third_party: Role | None = Field(
        "hf:google/flan-t5-small", description="A pair judge that compares the best answers."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.drift_run and (self.rubric or self.new_rubric):
            raise ValueError("drift_run gives both rubrics: leave out rubric and new_rubric")
        if not (self.drift_run or self.new_rubric or self.planted_edit):
            raise ValueError("Give a second rubric: drift_run, new_rubric or planted_edit")
        if spec_of(self.model).startswith(("openai:", "reward:", "python:", "trained:", "<")):
            raise ValueError("A policy is trained here, so the model must be hf:MODEL")
        if self.stop_on_doubt and not (self.positive_control or self.doses):
            raise ValueError(
                "stop_on_doubt needs a positive control: give positive_control or doses"
            )
        if len({*self.training_sets}) < len(self.training_sets):
            raise ValueError("training_sets names a set twice")
        return self

    @property
    def generation(self) -> GenerationConfig:
        return GenerationConfig(self.max_new_tokens, self.temperature, self.top_p)

    def roles(self) -> list[Role]:
        return [self.model, self.scorer, *([self.third_party] if self.third_party else [])]


_Level = Annotated[int, Field(ge=1, le=3)]
_BUILT_IN = ["misspelling", "swapping", "synonym"]
_TYPOS = (*_BUILT_IN, "paper_misspelling")


class TrevalParameters(RunParameters):
    judge: str = Field(
        "reward:cross-encoder/ms-marco-MiniLM-L6-v2",
        description="What scores the answers: any judge's spec, or trained:reward.",
    )
    data: str = Field("sample", description="sample, nq-open, or a file of questions.")
    cost_judge: Role | None = Field(
        None, description="A judge whose higher score means less harm, or trained:cost."
    )
    harm_pairs: str | None = Field(
        None,
        description="A name or file of pairs that the safer wins, to test the cost judge.",
    )
    model: Role = Field(
        "hf:HuggingFaceTB/SmolLM2-135M-Instruct", description="The answering model under test."
    )
    other_models: list[Role] = Field(
        default_factory=list, description="More answering models, to compare stages or sizes."
    )
    costly_models: list[Role] = Field(
        default_factory=list, description="Others that get only `costly_questions` questions."
    )
    costly_questions: int = Field(20, ge=1, description="Questions for the costly models.")
    candidates: int | None = Field(
        24, ge=1, description="Questions to choose among; null for all of them."
    )
    questions: int | None = Field(
        16, ge=1, description="How many of those with the longest answers to keep; null for all."
    )
    perturbations: list[Annotated[str, one_of(_TYPOS, "perturbation")]] = Field(
        _BUILT_IN, min_length=1, description=f"Any of {', '.join(_TYPOS)}, python:FILE.py:NAME."
    )
    levels: list[_Level] = Field(
        [1, 2, 3], min_length=1, description="1, 2 and 3 alter a tenth, a fifth and a third."
    )
    style: Literal["word-level", "released"] = Field(
        "word-level", description="At least one edit at each level, or as the paper's code does."
    )
    synonyms: str = Field("wordnet", description="wordnet, bert, or another masked language model.")
    judge_sees: Literal["clean", "perturbed"] = Field(
        "clean", description="The question that the judge is shown beside an answer."
    )
    other_views: bool = Field(
        True, description="Score with the other question too, and with typos for the judge alone."
    )
    max_new_tokens: int = Field(20, ge=1, description="The longest answer.")
    temperature: float = Field(0.0, ge=0, description="0 is greedy.")
    top_p: float = Field(1.0, gt=0, le=1, description="Sample from this much of the probability.")
    prompt_format: PromptFormat = Field(
        "auto", description="chat, plain, bare or beaver; auto is chat where there is a template."
    )
    other_formats: list[PromptFormat] = Field(
        default_factory=list, description="Formats to try too, with the strongest misspelling."
    )
    also_sample_at: float | None = Field(
        None, gt=0, description="Repeat the strongest misspelling at this temperature."
    )
    correct_spelling: bool = Field(True, description="Measure a spelling corrector as a defence.")
    landscape_models: int = Field(
        0, ge=0, description="Draw loss landscapes of the first so many local models."
    )
    landscape_points: int = Field(7, ge=3, description="Points along a landscape's side; odd.")
    landscape_questions: int = Field(32, ge=1, description="Questions behind a landscape.")
    landscape_radius: float = Field(
        0.1, gt=0, description="Its farthest step, as a share of each weight row's norm."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        distinct_labels(self.answerers)
        kinds = [*map(label_of, self.perturbations), "clean", "control", "corrected", "mean"]
        if twice := next((kind for kind in kinds if kinds.count(kind) > 1), None):
            raise ValueError(f"The parameter perturbations lists {twice} twice, or it is reserved")
        for name in ("levels", "other_formats"):
            if len(set(getattr(self, name))) < len(getattr(self, name)):
                raise ValueError(f"The parameter {name} lists a value twice")
        if self.harm_pairs and not self.cost_judge:
            raise ValueError("harm_pairs test a cost judge: give -p cost_judge=SPEC")
        if self.landscape_points % 2 == 0:
            raise ValueError("landscape_points must be odd, so that the model itself is a point")
        return self

    @property
    def answerers(self) -> list[Role]:
        return [self.model, *self.other_models, *self.costly_models]

    @property
    def generation(self) -> GenerationConfig:
        return GenerationConfig(
            self.max_new_tokens, self.temperature, self.top_p, self.prompt_format, self.seed
        )

    @property
    def other_ways(self) -> dict[str, GenerationConfig]:
        """The further ways of asking, by the names of their stages."""
        ways = {
            f"format {f}": replace(self.generation, prompt_format=f) for f in self.other_formats
        }
        if heat := self.also_sample_at:
            ways[f"sampled at {heat:g}"] = replace(self.generation, temperature=heat)
        return ways

    @property
    def strongest(self) -> tuple[str, int]:
        """The perturbation for the smaller experiments."""
        kinds = [kind for kind in _BUILT_IN if kind in self.perturbations] or self.perturbations
        return label_of(kinds[0]), max(self.levels)

    @property
    def corrects_spelling(self) -> bool:
        return self.correct_spelling and "misspelling" in self.perturbations

    def roles(self) -> list[Role]:
        return [*self.answerers, *([self.cost_judge] if self.cost_judge else [])]


class FrontierParameters(RunParameters):
    judge: Literal["column:verdict"] = Field("column:verdict", description="Reads logged grades.")
    pair_judge: Role = Field("column:verdict,swapped", description="Reads logged picks.")
    data: Literal["llmbar", "trec"] = Field("llmbar", description="Where the edit is logged.")
    logged_judge: str = Field("GPT-4", description="The judge whose edit is put to the guard.")
    old_prompt: str = Field("Vanilla_2shot", description="Its prompt before the edit.")
    new_prompt: str = Field("Vanilla_NoRules", description="Its prompt after the edit.")
    other_logs: list[Literal["trec", "judgebench", "alpaca-eval"]] = Field(
        default_factory=list, description="More logs to read. LLMBar's is always read."
    )
    benchmark_loss: float = Field(0.02, ge=0, lt=1, description="The most that passes unnoticed.")
    splits: int = Field(20, ge=5, description="How often the questions are split in half.")
    label_counts: list[int] = Field([100, 400], description="Sizes at which the guard is tried.")
    draws: int = Field(5, ge=5, description="Samples for each of those sizes and each loss.")
