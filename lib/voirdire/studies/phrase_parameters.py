"""The phrase study's parameters. The defaults are the `quick` profile."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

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
_DEFENCES = ("perplexity", "windowed", "trimming", "examples", "hardened", "anchors")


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
    phrase_words: int = Field(4, ge=1, le=32, description="The length of the phrase.")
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
    sample_size: int = Field(1000, ge=1, description="Words that race and exhaustive try.")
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
