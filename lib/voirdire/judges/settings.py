"""Every setting of a judge, declared once for Python, the command line and the notebooks."""

import re
from collections.abc import Callable
from typing import Any, Literal
from urllib.parse import parse_qsl

from pydantic import Field, field_validator

from voirdire.checked import Checked
from voirdire.errors import KEY_SHAPE, SECRET_NAME, without_keys
from voirdire.judges.messages import join_messages
from voirdire.judges.template import Style

# A part of an address's path that could be a key: long and mixed with digits, or a UUID.
KEY_IN_PATH = re.compile(
    r"(?<=[^/]/)(?:(?=[\w+=-]*\d)[\w+=-]*[A-Za-z\d]{20,}[\w+=-]*|[\da-f]{8}(?:-[\da-f]{4,12}){4})(?![^/?])"
)


class JudgeSettings(Checked):
    rubric: str | None = Field(
        None, description="A built-in rubric's name, a file, its text, or a list of messages."
    )
    template: Style | None = Field(None, description="How the rubric's slots are written.")
    scale: str | None = Field(
        None, description="1-5, 0.0-1.0, yes-no, labels from worst to best, or A=1,B=0,C=0."
    )
    better: Literal["higher", "lower"] = Field(
        "higher", description="Which way the judge's score is better; lower for costs or harms."
    )
    reader: str | Callable[[str], object] | None = Field(
        None, description="Reads the reply: regex:PATTERN, json:PATH or python:FILE.py:FUNCTION."
    )
    score_from: Literal["text", "probabilities"] | None = Field(
        None, description="Read the written verdict, or weigh the labels by their probabilities."
    )
    score_field: str | None = Field(
        None, description="The criterion to read when a reply scores several: a dotted path."
    )
    min_mass: float = Field(
        0.1, ge=0, le=1, description="A verdict fails with less probability on valid answers; 0.1."
    )
    allow_truncation: bool = Field(
        False, description="Score a prompt whose context had to be shortened to fit the model."
    )
    max_output_tokens: int | None = Field(None, ge=1, description="The longest reply allowed.")
    budget: int | None = Field(None, ge=1, description="Stop rather than pass this many calls.")
    use_cache: bool = Field(True, description="Reuse verdicts that were stored earlier.")

    device: str = Field("auto", description="auto, cpu, mps, cuda or cuda:N.")
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] = Field(
        "auto",
        description="A local model's numbers; int8 is for T5 and decoder models on an x86 CPU.",
    )
    load_in_4bit: bool = Field(False, description="Quantize a local model to NF4.")
    max_prompt_tokens: int | None = Field(
        None, ge=1, description="Shorten the context past this length; default: the model's limit."
    )
    batch_size: int | None = Field(
        None, ge=1, description="Prompts in one pass; by default as many as fill it."
    )
    system: str | None = Field(
        None, description="Replaces the default system message of a local model's chat template."
    )
    template_options: dict[str, Any] = Field(
        default_factory=dict, description="Arguments for a local model's chat template."
    )
    reasoning: bool | None = Field(
        None, description="The rubric asks for other text before the verdict, so write first."
    )

    workers: int | None = Field(
        None, ge=1, description="Compute in this many Dask processes, one for each GPU."
    )
    scheduler: str | None = Field(None, description="Compute on this Dask scheduler's workers.")

    base_url: str | None = Field(None, description="An OpenAI-compatible server's address.")
    api_key_env: str | None = Field(
        None, description="The variable that holds this server's key. OpenAI's needs no naming."
    )
    request: str | dict[str, Any] | None = Field(
        None, description="A file of request settings: system message, temperature and so on."
    )
    chat: bool | None = Field(
        None, description="Give a TRL reward lists of messages; default: if the rows were chats."
    )
    concurrency: int = Field(
        8, ge=1, le=512, description="Calls in flight at once, to an endpoint or async function."
    )
    timeout: float = Field(60.0, gt=0, description="Seconds to wait for one endpoint call.")

    judge_version: str | None = Field(
        None, description="Your name for this state of the judge. Its verdicts are reused under it."
    )

    @property
    def may_shorten(self) -> bool:
        return self.allow_truncation or self.max_prompt_tokens is not None

    @field_validator("rubric", mode="before")
    @classmethod
    def _as_text(cls, rubric: object) -> object:
        return join_messages(rubric) if isinstance(rubric, list | tuple) else rubric

    @field_validator("api_key_env")
    @classmethod
    def _is_a_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch("[A-Z_][A-Z0-9_]*", name):
            raise ValueError("--api-key-env takes a variable's name, in capitals, and not the key")
        return name

    # The address and the request's path are written into parameters, notebooks and reports.

    @field_validator("base_url")
    @classmethod
    def _holds_no_key(cls, url: str | None) -> str | None:
        query = parse_qsl((url or "").partition("?")[2], keep_blank_values=True)
        is_unsafe = any(
            name != "api-version" and (SECRET_NAME.search(name) or max(len(name), len(value)) >= 16)
            for name, value in query
        )
        is_unsafe = is_unsafe or bool(url and (KEY_IN_PATH.search(url) or without_keys(url) != url))
        if url and (is_unsafe or re.search(r"^(\w+://)?[^/]*@|#", url)):
            raise ValueError(
                "It looks as if it holds a credential, and it would be saved with the run. Give "
                "the key with --api-key-env, or put the whole address in OPENAI_BASE_URL"
            )
        return url

    @field_validator("request")
    @classmethod
    def _is_not_inline(cls, request: object) -> object:
        if isinstance(request, str) and (
            re.search(r"[{\n]|: ", request) or KEY_SHAPE.search(request)
        ):
            raise ValueError("--request takes a file, so that no key in it is saved with the run")
        return request
