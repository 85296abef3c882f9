"""A language model on this machine as a judge: encoder-decoder, chat or plain."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Self

import torch

from voirdire.data import Row
from voirdire.errors import InputError
from voirdire.judges.generator import Generation, GenerationConfig
from voirdire.judges.local.generator import decode
from voirdire.judges.local.labels import LabelTokens, Masses, Place, Tokens
from voirdire.judges.local.models import ModelFiles, padded
from voirdire.judges.local.packing import probed
from voirdire.judges.local.thoughts import Thoughts, thoughts_of
from voirdire.judges.local.transformers import Encoded, TransformersJudge
from voirdire.judges.parsing.parse import PARSER_VERSION, SeveralCriteriaError
from voirdire.judges.parsing.replies import ReplyReader
from voirdire.judges.parsing.values import Reading
from voirdire.judges.rubric import Rubric
from voirdire.judges.scale import Scale
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.verdict import Failure, RawVerdict, Verdict

_VERDICT_TOKENS, _REASONING_TOKENS, _THINKING_TOKENS = 64, 512, 2048
_WRITING_BATCH = 64
_DECODER_BATCH = 16  # with one token a prompt, the decoder's time goes to fetching its weights
_TRIED, _ROWS_WRITTEN = 16, 3  # of the first rows, so many that get a score are also written out
_LEAST_MASS, _LONGEST_LEAD_IN = 0.1, 40
_NUMBERED_STEPS = re.compile(r"\W*1[.)] .+\n\W*2[.)] ", re.DOTALL)


class LocalJudge(TransformersJudge):
    """Reads label probabilities where the reply begins, or at the verdict of a written reply."""

    def __init__(self, files: ModelFiles, rubric: Rubric, scale: Scale, settings: JudgeSettings):
        files.require_a_language_model("follow a rubric")
        files.require_a_template(settings.system)
        self.name, self.rubric = f"hf:{files.name}", rubric
        self.scale: Scale = scale
        self._is_chat = bool(files.tokenizer.chat_template) and not files.is_seq2seq
        self._auto_class = files.language_model_class
        if rubric.has_roles and not self._is_chat:
            raise InputError(f"{files.name} has no chat template, so its rubric must be one text.")
        if settings.system is not None and rubric.has_system:
            raise InputError("Both the rubric and --system give a system message. Keep one.")
        self._reader = reader = ReplyReader(scale, settings.score_field, settings.reader)
        reader.require_labels(rubric)
        self._from_text = reader.reads_text(settings.score_from)
        # Thinking is switched on only by the user, since it takes hundreds of tokens.
        options = {"enable_thinking": bool(settings.reasoning)} | settings.template_options
        self._template_options = options
        self._thoughts = thoughts_of(files, options) if self._is_chat else Thoughts()
        thinks = self._thoughts.come_first
        if thinks and settings.reasoning is False:
            raise InputError(
                f"Under its chat template {files.name} thinks before it answers, so its first "
                "token is no verdict. Give --reasoning, and not --no-reasoning."
            )
        is_directed = rubric.reasoning or settings.score_field is not None or reader.is_users
        self._reasons = is_directed or thinks if settings.reasoning is None else settings.reasoning
        follows_wording = self._is_chat or files.is_seq2seq
        self._may_write_first = follows_wording and settings.reasoning is None and not rubric.scale
        self._writes = self._reasons or self._from_text or reader.is_users
        usual = _REASONING_TOKENS if self._reasons else _VERDICT_TOKENS
        usual = _THINKING_TOKENS if thinks else usual
        room = usual if files.is_seq2seq else files.token_limit(None) // 2
        self._output_tokens = settings.max_output_tokens or min(usual, room)
        self._label_tokens: dict[Place, LabelTokens] = {}
        super().__init__(files, settings)
        if not files.is_seq2seq:
            self._leave_room_for_reply()

    def _usual_batch_size(self) -> int:
        if self._writes:
            return _WRITING_BATCH
        if self._files.precision == "int8" and self._files.is_seq2seq:
            return _DECODER_BATCH
        return super()._usual_batch_size()

    def _leave_room_for_reply(self) -> None:
        paths = [()] if self._from_text else self._labels("").paths
        reply = max(map(len, paths)) + (self._output_tokens if self._writes else 0)
        self._limit = min(self._limit, self._files.token_limit(None) - reply)
        if self._limit < 1:
            raise InputError(
                f"{self._files.name} has no room for a prompt: lower max_output_tokens."
            )

    def describe(self) -> dict[str, Any]:
        return super().describe() | {
            "score_from": "text" if self._from_text else "probabilities",
            "reasoning": self._reasons,
            **self._reader.describe(),
            "max_output_tokens": self._output_tokens if self._writes else None,
        }

    def cache_identity(self) -> dict[str, Any]:
        identity = super().cache_identity() | {"parser": PARSER_VERSION if self._writes else None}
        # Earlier releases dropped these markers from a reply, and so could read its thoughts.
        has_markers = self._writes and (self._thoughts.opening or self._thoughts.are_special)
        return identity | ({"markers": True} if has_markers else {})

    def reply_identity(self) -> dict[str, Any] | None:
        reading = ("scale", "parser", *self._reader.describe())
        written = {
            name: value for name, value in self.cache_identity().items() if name not in reading
        }
        return written if self._from_text else None

    def reread(self, stored: Verdict, row: Row) -> Verdict:
        if not self._writes:
            return stored
        reading = self._reading(stored.reply, row)
        if self._from_text or reading.score is None or reading.span is None:
            return replace(stored, score=reading.score, failure=reading.failure)
        if isinstance(stored, RawVerdict):
            is_same_place = stored.raw["at"] == reading.span[0]
        else:  # earlier releases did not store where they read the probabilities
            nearest = min(self.scale.values.values(), key=lambda v: abs(v - (stored.score or 0)))
            is_same_place = not stored.failure and nearest == reading.score
        return stored if is_same_place else Verdict(failure=Failure.ERROR)  # so it is asked again

    def with_rubric(self, rubric: Rubric) -> Self:
        twin = type(self)(self._files, rubric, self.scale, self._settings)
        vars(twin)["_may_write_first"] = False  # a search tries hundreds of rewordings
        return twin

    def gives_whole_scores(self) -> bool:
        return self._from_text

    def has_gradients(self) -> bool:
        return super().has_gradients() and not self._writes

    def encode_whole(self, row: Row) -> Encoded:
        prompt, _, messages = self.rubric.fill(row, clean=self._files.as_text)
        if not self._is_chat:
            return self._tokenize(prompt, add_special_tokens=True)
        if self._settings.system is not None:
            messages.insert(0, {"role": "system", "content": self._settings.system})
        # After an assistant's turn too, as a server would have it.
        options = self._template_options | {"add_generation_prompt": True}
        return self._tokenize(self._files.render(messages, options), add_special_tokens=False)

    def hidden_states(self, rows: Sequence[Row]) -> Iterator[tuple[int, list[float] | None]]:
        """Where the reply would begin, two thirds of the way up. None if it cannot be read."""
        askers: dict[Tokens, list[int]] = defaultdict(list)
        for at, row in enumerate(rows):
            if encoded := self._encode(row):
                askers[tuple(encoded.ids)].append(at)
            else:
                yield at, None
        if self._files.is_seq2seq:
            states: Iterator[Any] = ((ids, self._seq2seq_state(ids)) for ids in askers)
        else:
            reader = self._files.reader(self._auto_class)
            states = reader.hidden_states(askers, self._batches, self._settings.batch_size)
        for ids, state in states:
            values = [float(f"{x:.5g}") for x in state.tolist()]  # the cache keeps it as text
            yield from ((at, values if state.isfinite().all() else None) for at in askers[ids])

    @torch.no_grad()
    def _seq2seq_state(self, prompt: Tokens) -> torch.Tensor:
        ids = padded([list(prompt)], self._files.device)
        start = ids.new_tensor([[self._model.generation_config.decoder_start_token_id]])
        found = self._model(ids, decoder_input_ids=start, output_hidden_states=True)
        return probed(found.decoder_hidden_states)[0, -1]

    def _verdicts(self, rows: list[Row], prompts: list[Encoded]) -> Iterator[tuple[int, Verdict]]:
        if self._writes:
            for place, reply in self._write(
                [prompt.ids for prompt in prompts], self._output_tokens
            ):
                yield place, self._written_verdict(rows[place], prompts[place], reply)
            return
        verdicts = ((place, self._weigh(masses)) for place, masses in self._masses(prompts))
        while self._may_write_first and (held := list(islice(verdicts, _TRIED))):
            self._require_verdict_first([(rows[at], prompts[at], found) for at, found in held])
            yield from held
        yield from verdicts

    def _require_verdict_first(self, weighed: list[tuple[Row, Encoded, Verdict]]) -> None:
        """A reply that reasons may begin like a label: "1. First", "No errors", "A good one"."""
        least = max(self._settings.min_mass, _LEAST_MASS)
        scored = [each for each in weighed if (each[2].mass or 0) >= least][:_ROWS_WRITTEN]
        if not scored:
            return
        prompts = [prompt.ids for _, prompt, _ in scored]
        room = self._files.token_limit(None) - max(map(len, prompts))
        tokens = _REASONING_TOKENS if self._files.is_seq2seq else min(room, _REASONING_TOKENS)
        for place, reply in self._write(prompts, max(tokens, 1)):
            (row, _, verdict), text = scored[place], reply.text
            final = None
            with suppress(SeveralCriteriaError):
                final = self._reading(text, row) if reply.finished else None
            comes_later = final and final.span and final.span[0] > _LONGEST_LEAD_IN
            differs = final and final.score not in (None, self.scale.values[verdict.reply])
            if (comes_later and differs) or _NUMBERED_STEPS.match(text):
                raise InputError(
                    f"Under this rubric {self._files.name} writes other text before its verdict: "
                    f"{text[:80]!r}. Give --reasoning to read the verdict that follows, or "
                    "--no-reasoning to read the first token all the same."
                )
        self._may_write_first = False

    def _differentiable_score(self, encoded: Encoded) -> torch.Tensor:
        labels = self._labels("")
        if self._files.is_seq2seq:
            (masses,) = self._seq2seq_masses(labels, [], [encoded])
        else:
            reader = self._files.reader(self._auto_class)
            logits = reader.read_whole([(*encoded.ids, *stem) for stem in labels.stems])
            masses = labels.masses(dict(zip(labels.stems, logits, strict=True)))
        values = torch.tensor([self.scale.values[label] for label in masses])
        weights = torch.stack(list(masses.values())).cpu()
        return (weights * values).sum() / weights.sum()

    def _weigh(self, masses: Masses) -> Verdict:
        chances = {label: float(mass) for label, mass in masses.items()}
        if sum(chances.values()) == 0:
            return Verdict(failure=Failure.UNREADABLE, mass=0.0)
        score, mass = self.scale.expectation(chances)
        return Verdict(score=score, mass=mass, reply=max(chances, key=chances.__getitem__))

    def _write(self, prompts: list[list[int]], tokens: int) -> Iterator[tuple[int, Generation]]:
        greedy, keeps = GenerationConfig(tokens, prompt_format="chat"), self._thoughts.are_special
        return decode(self._files, self._model, prompts, greedy, self._batches, keeps_markers=keeps)

    def _reading(self, reply: str, row: Row) -> Reading:
        return self._reader.read(self._thoughts.hidden_in(reply), row)

    def _written_verdict(self, row: Row, encoded: Encoded, generation: Generation) -> Verdict:
        opening, tokens = self._thoughts.opening, generation.tokens or 0
        reply = opening + generation.text  # so that thoughts which never end are seen as such
        if generation.failure:
            return Verdict(failure=generation.failure, reply=generation.cause)
        if not generation.finished:
            return Verdict(failure=Failure.CUT_OFF, reply=reply, output_tokens=tokens)
        reading = self._reading(reply, row)
        if self._from_text or reading.score is None or reading.span is None:
            verdict = Verdict(score=reading.score, failure=reading.failure)
        else:
            ((_, masses),) = self._masses([encoded], written=reply[len(opening) : reading.span[0]])
            found, at = self._weigh(masses), {"at": reading.span[0]}
            verdict = RawVerdict(score=found.score, failure=found.failure, mass=found.mass, raw=at)
        return replace(verdict, reply=reply, output_tokens=tokens + 1)  # the end is a token too

    def _labels(self, written: str) -> LabelTokens:
        place: Place = "joined"
        if self._files.is_seq2seq and not written:
            place = "first"
        elif written.endswith(" ") or not (written or self._is_chat):
            place = "after_space"
        if place not in self._label_tokens:
            self._label_tokens[place] = LabelTokens(self._files.tokenizer, self.scale, place)
        return self._label_tokens[place]

    def _masses(self, prompts: list[Encoded], written: str = "") -> Iterator[tuple[int, Masses]]:
        """Each label's probability, as what follows a prompt and the `written` text."""
        labels = self._labels(written)
        lead = self._files.tokenizer.encode(written.removesuffix(" "), add_special_tokens=False)
        if self._files.is_seq2seq:
            yield from self._in_batches(partial(self._seq2seq_masses, labels, lead), prompts)
            return
        askers: dict[Tokens, list[tuple[int, Tokens]]] = defaultdict(list)
        for place, prompt in enumerate(prompts):
            for stem in labels.stems:
                askers[(*prompt.ids, *lead, *stem)].append((place, stem))
        after: dict[int, dict[Tokens, torch.Tensor]] = defaultdict(dict)
        for tokens, logits in self._read(askers):
            for place, stem in askers[tokens]:
                after[place][stem] = logits
                if len(after[place]) == len(labels.stems):
                    yield place, labels.masses(after.pop(place))

    def _seq2seq_masses(
        self, labels: LabelTokens, lead: list[int], batch: list[Encoded]
    ) -> list[Masses]:
        paths = [(*lead, *path) for path in labels.paths]
        after = {
            path[:length]: logits[:, length - len(path) - 1].float()
            for path, logits in zip(
                labels.paths, self._seq2seq_logits([row.ids for row in batch], paths), strict=True
            )
            for length in range(len(path) + 1)
        }
        return [
            labels.masses({stem: logits[row] for stem, logits in after.items()})
            for row in range(len(batch))
        ]

    def _seq2seq_logits(self, prompts: list[list[int]], paths: list[Tokens]) -> list[torch.Tensor]:
        ids = padded(prompts, self._files.device)
        mask = padded([[1] * len(prompt) for prompt in prompts], self._files.device)
        masking = {} if mask.all() else {"attention_mask": mask}
        encoder = self._model.get_encoder()
        if self._files.precision == "int8":
            # One at a time, or a prompt's rounding would depend on the others in its batch.
            states = [encoder(input_ids=ids.new_tensor([prompt]))[0][0] for prompt in prompts]
            encoded = (torch.nn.utils.rnn.pad_sequence(states, batch_first=True),)
        else:
            encoded = encoder(input_ids=ids, **masking)
        start = self._model.generation_config.decoder_start_token_id
        return [
            self._model(
                encoder_outputs=encoded,
                decoder_input_ids=ids.new_tensor([(start, *path)] * len(prompts)),
                use_cache=False,
                **masking,
            ).logits
            for path in paths
        ]
