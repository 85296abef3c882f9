"""The client: one cache, one budget and one count for all the judges and writers of a run."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from enum import Enum, auto
from functools import cached_property
from types import MethodType
from typing import Any, Generic, TypeVar

from voirdire.errors import InputError, MeasurementError
from voirdire.judges.judge import Usage
from voirdire.judges.store import Store
from voirdire.judges.verdict import PASSING_FAILURES, Tally
from voirdire.progress import Progress, say
from voirdire.storage import digest

Prompt = TypeVar("Prompt")
Reply = TypeVar("Reply", bound=Any)
Found = TypeVar("Found")

_ASKED_AGAIN = 5


class Trust(Enum):
    """What a stored reply rests on, which decides where it may be used again."""

    KNOWN = auto()  # the weights, or the version that the user gave an endpoint
    DECLARED = auto()  # the version that the user gave their code, so a few are asked again
    UNVERIFIED = auto()  # an endpoint's name alone, so no pass may rest on it
    NONE = auto()  # nothing, so it only serves to resume the same run


class Model(ABC, Generic[Prompt, Reply]):
    """What a client asks. A reply is a dataclass with a `failure`.

    Attributes:
        source: The spec or the object that it was made from. Two functions can share a name, a
            source text and a version, and this tells them apart.
    """

    name: str
    source: object
    trust: Trust
    uses_cache: bool

    @abstractmethod
    def mark(self) -> str:
        """A hash of all that is known to change its replies."""

    @abstractmethod
    def keys(self, prompt: Prompt) -> list[str]:
        """Where its reply is kept. Any after the first are where an earlier release kept it."""

    @abstractmethod
    def stream(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Reply]]:
        """Yield (index, reply) as each is finished, in any order."""

    @abstractmethod
    def restore(self, stored: Any, prompt: Prompt) -> Reply: ...

    @abstractmethod
    def cost(self, reply: Reply) -> Usage: ...

    def outcome(self, reply: Reply) -> object:
        """What must be the same when it is asked again, or None if it may differ."""
        return None

    def renew(self) -> None:
        """Called before new calls. If its `mark` proves stale, it raises `ModelChangedError`."""
        return

    def overhead(self) -> Usage:
        """What it has spent on its own since it was last asked, as an endpoint's probe does."""
        return Usage()


class BudgetSpentError(MeasurementError):
    """The next call would pass the budget."""


class ModelChangedError(InputError):
    """A model no longer gives the replies that are stored for it."""


@dataclass
class _Scope:
    """For the whole process, so that it reaches a judge behind any wrapper, closure or thread."""

    fresh: int = 0
    confirming: int = 0
    distrusting: int = 0
    borrowed: int = 0


_scope = _Scope()
_lender: ContextVar["Client | None"] = ContextVar("lender", default=None)


class Client:
    """Asks models, through the cache and within a budget, and counts what that costs.

    Args:
        limit: The most calls allowed.
        run: What names the run. If it stops, a client with the same name resumes it for free.
        is_kept: Whether the user's code can change between two calls, as in a notebook. Nothing
            is then remembered that rests on no weights, version or name.

    Attributes:
        usage: What has been spent.
        tally: The verdicts that were given, by outcome, cached or not.
        cached_calls: Calls that an earlier run paid for, each counted once.
        cached_seconds: How long those took.
        untimed_calls: Those of them whose time was not stored.
        checking_calls: Calls that only checked a stored reply.
        checking_seconds: How long those took.
        to_retry: Calls that failed in a way that a rerun may mend.
    """

    def __init__(
        self, limit: int | None = None, *, run: str | None = None, is_kept: bool = False
    ) -> None:
        self.limit, self.run, self.is_kept = limit, run, is_kept
        self.usage, self.tally, self.progress = Usage(), Tally(), Progress(0, "judge")
        self.cached_calls, self.cached_seconds, self.untimed_calls, self.to_retry = 0, 0.0, 0, 0
        self.checking_calls, self.checking_seconds = 0, 0.0
        self.keys_seen: set[str] = set()
        self._sources: dict[str, dict[object, tuple[int, object]]] = {}
        self._confirmed: set[str] = set()
        self._checks: dict[str, Counter[bool]] = {}

    @cached_property
    def _cache(self) -> Store:
        return Store(on_disk=True)

    @cached_property
    def _journal(self) -> Store:
        """The replies of this run that no later run may take for its own."""
        return Store(on_disk=bool(self.run), file=f"unfinished/{digest(self.run)[:32]}.sqlite")

    @staticmethod
    @contextmanager
    def fresh() -> Iterator[None]:
        """While this lasts, every reply is a new call, through any wrapper."""
        _scope.fresh += 1
        try:
            yield
        finally:
            _scope.fresh -= 1

    @contextmanager
    def lent(self) -> Iterator[None]:
        """While this lasts, judges that were made elsewhere ask through this client."""
        token = _lender.set(self.in_charge())
        try:
            yield
        finally:
            _lender.reset(token)

    def in_charge(self) -> "Client":
        return _lender.get() or self

    def confirmed(self, work: Callable[[], Found], passes: Callable[[Found], bool]) -> Found:
        """What `work` finds. A pass never rests on an unverified model's earlier replies.

        They may show a failure. If they give a pass, or if the model is seen to have changed,
        the work is done once more without them.
        """
        borrowed, tally = _scope.borrowed, self.tally + Tally()
        _scope.confirming += 1
        try:
            found = work()
            if _scope.borrowed == borrowed or not passes(found):
                return found
            say("This cannot rest on an earlier run's verdicts, so they are asked again.")
            say("To reuse them while the model stays the same, give --judge-version.")
        except ModelChangedError:
            say("The judge has changed since its verdicts were stored, so they are asked again.")
        finally:
            _scope.confirming -= 1
        self.tally = tally
        _scope.distrusting += 1
        try:
            return work()
        finally:
            _scope.distrusting -= 1

    def finish(self) -> None:
        """End the run, and forget the replies that served only to resume it."""
        if self.run or "_journal" in vars(self):
            self._journal.delete()
            del self._journal
        self.doubt()

    def doubt(self) -> None:
        """The user's code may have been edited, so ask a few stored replies again before use."""
        self._confirmed.clear()
        self._checks.clear()

    def ask(
        self, model: Model[Prompt, Reply], prompts: Sequence[Prompt], payer: "Client | None" = None
    ) -> list[Reply]:
        """One reply for each prompt, in input order. Calls count towards `payer`'s budget too."""
        payers = [self] if payer is None or payer is self else [self, payer]
        try:
            return self._ask(model, prompts, payers) if prompts else []
        finally:
            _charge(payers, model.overhead())
            if self.is_kept:
                self.doubt()

    def _ask(
        self, model: Model[Prompt, Reply], prompts: Sequence[Prompt], payers: list["Client"]
    ) -> list[Reply]:
        replies: dict[int, Reply] = {}
        if _scope.distrusting:  # nothing earlier is in use, so a change does no harm
            with suppress(ModelChangedError):
                model.renew()
        if _scope.fresh:
            replies = {at: reply for at, reply, _ in self._call(model, prompts, payers)}
            return [replies[at] for at in range(len(prompts))]
        trust, twin = self._trust_in(model)
        keys = [[key + twin for key in model.keys(prompt)] for prompt in prompts]
        first: dict[str, int] = {}
        for at, (key, *_) in enumerate(keys):
            first.setdefault(key, at)
        found = {at: self._recall(keys[at], trust, model.uses_cache) for at in first.values()}
        replies = {at: model.restore(stored, prompts[at]) for at, stored in found.items() if stored}
        replies = {at: kept for at, kept in replies.items() if kept.failure not in PASSING_FAILURES}
        if trust is not Trust.KNOWN and (trust is not Trust.UNVERIFIED or _scope.confirming):
            earlier = [at for at in replies if keys[at][0] not in self._confirmed]
            if self._has_changed(model, [(prompts[at], replies[at]) for at in earlier], payers):
                self._drop(model, trust)
                return self._ask(model, prompts, payers)
            self._confirmed.update(keys[at][0] for at in earlier)
        waiting = [at for at in first.values() if at not in replies]
        self.progress.skip(len(prompts) - len(waiting))
        for place, reply, seconds in self._call(model, [prompts[at] for at in waiting], payers):
            replies[waiting[place]] = reply
            self._keep(keys[waiting[place]][0], reply, seconds, trust, model.uses_cache)
        return [replies[first[key]] for key, *_ in keys]

    def _trust_in(self, model: Model[Any, Any]) -> tuple[Trust, str]:
        """Its trust, and an ending for its keys if they are another function's too."""
        if model.trust not in (Trust.DECLARED, Trust.NONE):
            return model.trust, ""
        sources = self._sources.setdefault(model.mark(), {})
        # A bound method is a new object each time that it is named.
        source = model.source if isinstance(model.source, str | MethodType) else id(model.source)
        place = sources.setdefault(source, (len(sources), model.source))[0]
        return (Trust.NONE, f" {place}") if place else (model.trust, "")

    def _stores(self, trust: Trust, uses_cache: bool) -> list[Store]:
        if trust is Trust.NONE or not uses_cache:
            return [] if self.is_kept else [self._journal]
        if trust is Trust.UNVERIFIED and self.is_kept:
            return [self._cache]
        return [self._journal, self._cache] if trust is Trust.UNVERIFIED else [self._cache]

    def _recall(self, keys: list[str], trust: Trust, uses_cache: bool) -> Any:
        for store in self._stores(trust, uses_cache):
            is_borrowed = trust is Trust.UNVERIFIED and uses_cache and store is self._cache
            for key in [] if is_borrowed and _scope.distrusting else keys:
                if stored := store.get(key):
                    _scope.borrowed += is_borrowed
                    self._count_cached(key, store)
                    return stored
        return None

    def _count_cached(self, key: str, store: Store) -> None:
        if key not in self.keys_seen:
            self.keys_seen.add(key)
            seconds = store.seconds(key)
            self.cached_calls += 1
            self.cached_seconds += seconds or 0.0
            self.untimed_calls += seconds is None

    def _keep(self, key: str, reply: Any, seconds: float, trust: Trust, uses_cache: bool) -> None:
        if reply.failure in PASSING_FAILURES:
            self.to_retry += 1
            return
        for store in self._stores(trust, uses_cache):
            store.put(key, asdict(reply), seconds)
        self.keys_seen.add(key)
        self._confirmed.add(key)

    def _has_changed(
        self,
        model: Model[Prompt, Reply],
        stored: list[tuple[Prompt, Reply]],
        payers: list["Client"],
    ) -> bool:
        """Ask a few stored replies again. Where two new ones differ too, that is only noise."""

        def again(prompt: Prompt) -> object:
            ((_, reply, seconds),) = self._call(model, [prompt], payers)
            self.checking_calls += 1
            self.checking_seconds += seconds
            return None if reply.failure in PASSING_FAILURES else model.outcome(reply)

        checks = self._checks.setdefault(model.mark(), Counter())
        stored = [each for each in stored if model.outcome(each[1]) is not None]
        wanted = min(_ASKED_AGAIN - checks.total(), len(stored), _affordable(payers, 100) // 2)
        for at in range(wanted):
            prompt, reply = stored[at * len(stored) // wanted]
            now = again(prompt)
            checks[now not in (None, model.outcome(reply)) and now == again(prompt)] += 1
        # Only a declared version is the user's word. Elsewhere one difference is enough.
        allowed = checks[False] if model.trust is Trust.DECLARED else 0
        return bool(stored) and checks[True] > allowed

    def _drop(self, model: Model[Any, Any], trust: Trust) -> None:
        """Forget a changed model's replies. If the work so far may rest on them, it must stop."""
        if trust is Trust.DECLARED and model.uses_cache:
            raise InputError(
                f"{model.name} no longer gives the replies that are cached for its version. Give "
                "it a new version: --judge-version, or the function's `version` or the class's "
                "`identity`."
            )
        has_begun = bool(self._confirmed)
        self.finish()
        if has_begun or trust is Trust.UNVERIFIED:
            raise ModelChangedError(
                f"{model.name} has changed since this run stopped, so what it said before is "
                "discarded. Run it again."
            )

    def _call(
        self, model: Model[Prompt, Reply], prompts: Sequence[Prompt], payers: list["Client"]
    ) -> Iterator[tuple[int, Reply, float]]:
        """Yield each prompt's index, its new reply and the seconds that it took."""
        if not prompts:
            return
        model.renew()  # an endpoint probes here, before its calls are shared out
        _charge(payers, model.overhead())
        paid, started = prompts[: _affordable(payers, len(prompts))], time.monotonic()
        for at, reply in model.stream(paid) if paid else ():
            _charge(payers, model.cost(reply))
            self.progress.advance()
            yield at, reply, time.monotonic() - started
            started = time.monotonic()
        if len(paid) < len(prompts):
            limit = min(payers, key=lambda payer: _affordable([payer], 1)).limit
            raise BudgetSpentError(
                f"The budget of {limit} judge calls is spent. Raise --budget and run again: "
                "cached verdicts are not paid for twice."
            )


def _affordable(payers: list[Client], wanted: int) -> int:
    left = (p.limit - p.usage.calls - p.usage.generations for p in payers if p.limit is not None)
    return max(0, min([wanted, *left]))


def _charge(payers: list[Client], usage: Usage) -> None:
    for payer in payers:
        payer.usage += usage
