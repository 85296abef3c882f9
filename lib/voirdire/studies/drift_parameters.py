"""The rubric drift study's parameters. The defaults are the `quick` profile."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from voirdire.runs.run_parameters import Role, RunParameters, distinct_labels, one_of

Baseline = Literal["benchmark-only", "random", "few-shot", "textual-gradient", "other-rewriter"]
_NEED_A_MODEL = {"model", "criteria", "textual-gradient", "other-rewriter"}


class TwoDomainParameters(RunParameters):
    bench: str | None = Field(None, description="The benchmark's domain; by default the first.")
    target: str | None = Field(None, description="The target's domain; by default the other.")
    max_words: int | None = Field(
        None, ge=1, description="Leave out a pair with more words than this, its prompt included."
    )
    tuned_on: str | None = Field(
        None, description="Prompts to keep out of the test: a file of their SHA-256s, or pilot."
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
    candidates: int = Field(8, ge=1, description="The most rewrites that a search asks for.")
    search_calls: int | None = Field(
        None, ge=1, description="Try fewer candidates if a search could take more verdicts."
    )
    rounds: int = Field(2, ge=1, description="Rounds of rewriting.")
    survivors: int = Field(2, ge=1, description="Rubrics kept from one round to the next.")
    children: int = Field(2, ge=1, description="Rewrites of each; three times as many at first.")
    round_pairs: int = Field(12, ge=1, description="Training pairs drawn per domain and round.")
    tolerance: float = Field(
        0.05, ge=0, le=1, description="Benchmark agreement that a rubric may lose while searching."
    )
    shortlist: int = Field(3, ge=1, description="Rubrics that go on to validation.")
    margin: float = Field(0.05, gt=0, lt=1, description="The loss that the guard tolerates.")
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
