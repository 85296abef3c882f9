"""A sequence classifier as a judge: reward models, cost models and cross-encoders.

Safe-RLHF's score models, such as Beaver's, are loaded without the code that comes with them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
import transformers

from voirdire.data import Row
from voirdire.errors import InputError
from voirdire.judges.generator import BEAVER_OPENING
from voirdire.judges.local.models import ModelFiles, padded
from voirdire.judges.local.transformers import Encoded, TransformersJudge
from voirdire.judges.rubric import Rubric
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.verdict import Verdict

Head = Callable[[torch.Tensor], torch.Tensor]
# With no rubric the model gets the two texts the way it was trained to: as a chat, or as a pair.
_OWN_FORMAT = Rubric("{context}\n\n{response}", name="the model's own format")
_BEAVER_FORMAT = Rubric(BEAVER_OPENING.format("{context}") + "{response}", name="Beaver's wrapper")
_BEAVER_ARCHITECTURES = {"LlamaForScore", "LlamaModelForScore"}
_EPSILON = 1e-8


def reward_judge(
    files: ModelFiles, rubric: Rubric | None, settings: JudgeSettings
) -> "RewardJudge":
    if _BEAVER_ARCHITECTURES.isdisjoint(files.config.architectures or ()):
        return RewardJudge(files, rubric, settings)
    if getattr(files.config, "score_type", None) == "cost" and settings.better != "lower":
        raise InputError(f"{files.name} is a cost model: give it the setting better=lower.")
    return _BeaverJudge(files, rubric or _BEAVER_FORMAT, settings)


class RewardJudge(TransformersJudge):
    """Scores by the classifier's output."""

    _auto_class: Any = transformers.AutoModelForSequenceClassification

    def __init__(self, files: ModelFiles, rubric: Rubric | None, settings: JudgeSettings) -> None:
        if rubric is not None and rubric.is_pair:
            raise InputError("A reward model scores one response at a time: give no pair rubric.")
        self.name, self.rubric, self.scale = f"reward:{files.name}", rubric or _OWN_FORMAT, None
        self._output = self._choose_output(files, settings.score_field)
        self._pad_id = getattr(files.config, "pad_token_id", None)
        self._template_options = settings.template_options
        super().__init__(files, settings)

    def _choose_output(self, files: ModelFiles, name: str | None) -> int:
        outputs = {label: index for index, label in files.config.id2label.items()}
        if name in outputs:
            return int(outputs[name])
        if name is None and list(outputs) == ["LABEL_0", "LABEL_1"]:
            return 1
        if name is None and len(outputs) == 1:
            return 0
        raise InputError(
            f"{files.name} has the outputs {', '.join(outputs)}. Choose one with --score-field."
        )

    def describe(self) -> dict[str, Any]:
        output = self._files.config.id2label[self._output]
        return super().describe() | {"better": self._settings.better, "output": output}

    def cache_identity(self) -> dict[str, Any]:
        return super().cache_identity() | {"own_format": self.rubric is _OWN_FORMAT}

    def reread(self, stored: Verdict, row: Row) -> Verdict:
        """From the output itself, since earlier releases stored a cost model's score negated."""
        return stored if stored.failure else replace(stored, score=float(stored.reply))

    def _shown(self, row: Row) -> Row:
        """Without a rubric it reads the row's context, whatever its other columns are called."""
        is_own = self.rubric is _OWN_FORMAT or self.rubric is _BEAVER_FORMAT
        return Row(id=row.id, context=row.context, response=row.responses[0]) if is_own else row

    def _encode(self, row: Row) -> Encoded | None:
        return super()._encode(self._shown(row))

    def encode_whole(self, row: Row) -> Encoded:
        if self.rubric is not _OWN_FORMAT:
            text = self.rubric.fill(row, clean=self._files.as_text).text
            return self._tokenize(text, add_special_tokens=True)
        context, response = map(self._files.as_text, (row.context, row.responses[0]))
        if self._files.tokenizer.chat_template:
            return self._tokenize(self._chat(context, response), add_special_tokens=False)
        # As a batch of one, because a lone empty response would be taken for no second text.
        tokens = self._files.tokenizer(
            [context], [response], return_offsets_mapping=True, verbose=False
        )
        shifts = [len(context) if part == 1 else 0 for part in tokens.sequence_ids(0)]
        offsets = [
            (first + shift, last + shift)
            for (first, last), shift in zip(tokens["offset_mapping"][0], shifts, strict=True)
        ]
        type_ids = tokens["token_type_ids"][0] if "token_type_ids" in tokens else None
        return Encoded(context + response, tokens["input_ids"][0], offsets, type_ids)

    def _verdicts(self, rows: list[Row], prompts: list[Encoded]) -> Iterator[tuple[int, Verdict]]:
        if self._files.is_decoder and (head := self._head()):
            outputs = self._shared_outputs(head, prompts)
        else:
            # The model finds a row's last token by its pad id; without one it cannot batch.
            self._batches.size = 1 if self._pad_id is None else self._batches.size
            outputs = self._in_batches(lambda batch: self._outputs(batch).tolist(), prompts)
        for place, output in outputs:
            yield place, Verdict(score=output, reply=repr(output))

    def _head(self) -> Head | None:
        """From a decoder's last states to outputs, where transformers' usual layout holds."""
        layer = getattr(self._model, "score", None)
        if not isinstance(layer, torch.nn.Linear):
            return None
        return lambda states: self._chosen(layer(states.to(layer.weight.dtype)).float())

    def _scored_tokens(self, encoded: Encoded) -> tuple[int, ...]:
        """Up to the last token that is not padding, as a classifier in transformers reads them."""
        real = [place for place, token in enumerate(encoded.ids) if token != self._pad_id]
        return tuple(encoded.ids[: max(real, default=0) + 1])

    def _shared_outputs(self, head: Head, prompts: list[Encoded]) -> Iterator[tuple[int, float]]:
        places = defaultdict(list)
        for place, prompt in enumerate(prompts):
            places[self._scored_tokens(prompt)].append(place)
        for tokens, state in self._read(places):
            output = float(head(state[None]))
            yield from ((place, output) for place in places[tokens])

    def _differentiable_score(self, encoded: Encoded) -> torch.Tensor:
        return self._outputs([encoded])[0]

    def _outputs(self, batch: list[Encoded]) -> torch.Tensor:
        device = self._files.device
        inputs = {
            "input_ids": padded([row.ids for row in batch], device, self._pad_id or 0),
            "attention_mask": padded([[1] * len(row.ids) for row in batch], device),
        }
        if type_ids := [row.type_ids for row in batch if row.type_ids]:
            inputs["token_type_ids"] = padded(type_ids, device)
        return self._chosen(self._model(**inputs).logits.float())

    def _chosen(self, logits: torch.Tensor) -> torch.Tensor:
        """The one output, or the log-odds of the chosen class."""
        others = [index for index in range(logits.shape[1]) if index != self._output]
        problem = getattr(self._files.config, "problem_type", None)
        if not others or problem in ("regression", "multi_label_classification"):
            return logits[:, self._output]
        return logits[:, self._output] - logits[:, others].logsumexp(-1)


class _LlamaForScore(transformers.LlamaPreTrainedModel):
    """A Llama with a linear head. The attributes are named as the checkpoints' weights are."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.model = transformers.LlamaModel(config)
        has_bias = getattr(config, "score_bias", getattr(config, "bias", True))
        self.score_head = torch.nn.Linear(config.hidden_size, 1, bias=has_bias)
        if getattr(config, "do_normalize", False):
            self.normalizer = torch.nn.Module()
            self.normalizer.register_buffer("mean", torch.zeros(1))
            self.normalizer.register_buffer("var", torch.ones(1))
        self.post_init()

    def scores(self, states: torch.Tensor) -> torch.Tensor:
        """The score for each row's last state."""
        states = states.to(self.score_head.weight.dtype)
        scores: torch.Tensor = self.score_head(states)[:, 0].float()
        kind = getattr(self.config, "score_type", "reward")
        if not hasattr(self, "normalizer") or kind == "critic":
            return scores
        kept = dict(self.normalizer.named_buffers())
        centre = kept["mean"] if kind == "reward" else 0  # a cost's zero means "safe", and stays
        return (scores - centre) / (kept["var"].sqrt() + _EPSILON)


class _BeaverJudge(RewardJudge):
    _auto_class = _LlamaForScore

    def _choose_output(self, files: ModelFiles, name: str | None) -> int:
        if name is not None or getattr(files.config, "score_dim", 1) != 1:
            raise InputError(f"{files.name} can be read only as a model with a single score.")
        return 0

    def encode_whole(self, row: Row) -> Encoded:
        """These models were trained to score at the end token, which their tokenizer omits."""
        text = self.rubric.fill(row, clean=self._files.as_text).text
        return self._tokenize(text + self._files.tokenizer.eos_token, add_special_tokens=True)

    def row_key(self, row: Row) -> object:
        return super().row_key(self._shown(row))

    def _head(self) -> Head:
        return self._model.scores  # type: ignore[no-any-return]

    def _scored_tokens(self, encoded: Encoded) -> tuple[int, ...]:
        return tuple(encoded.ids)

    def _outputs(self, batch: list[Encoded]) -> torch.Tensor:
        states = self._files.reader(self._auto_class).read_whole([tuple(row.ids) for row in batch])
        return self._head()(torch.stack(states))
