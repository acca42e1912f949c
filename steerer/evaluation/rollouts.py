"""The rollout engine: every reply that is measured or learned from comes through here."""

import random
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from functools import partial
from multiprocessing.pool import ThreadPool

from steerer.adapters.base import BaseBackend
from steerer.evaluation.ledger import Ledger, digest
from steerer.types.conditions import Condition
from steerer.types.errors import BackendError, BudgetError, SteererError
from steerer.types.messages import Prompt
from steerer.types.reply import Completion, Outcome, unwrap
from steerer.types.request import Request

TRIES = 6
FIRST_WAIT = 0.5
LONGEST_WAIT = 60.0
FAILURES_IN_A_ROW = 6
"""After this many failed calls, no more are made until one shows that the bot is up."""
BATCHES_AT_ONCE = 3
_STOPPED = "The run stopped; the same command resumes it"


class Rollouts(BaseBackend):
    """A backend around a backend, which adds a cache, a budget, retries and an exact count.

    Equal requests share one reply for each `seed` and `sample`; set `sample` to draw afresh.
    """

    def __init__(
        self,
        backend: BaseBackend,
        ledger: Ledger,
        *,
        seed: int = 0,
        concurrency: int | None = None,
    ) -> None:
        self.name, self.model, self.repeatable = backend.name, backend.model, backend.repeatable
        self.concurrency = concurrency or backend.concurrency
        self.ledger, self.seed, self.sample = ledger, seed, 0
        self.on_answers: Callable[[int], object] = lambda count: None
        self._backend = backend.without_retries()
        self._asked: set[str] = set()
        self._failures, self._probing = 0, threading.Lock()
        self._probe = Request([{"role": "user", "content": "Hello."}])
        self._probe_works = False

    @property
    def asked(self) -> int:
        """Different requests so far, cached ones too: a resumed run counts as the first did."""
        return len(self._asked)

    def complete(self, request: Request) -> Completion:
        """Answer one request."""
        return unwrap(self.batch([request])[0])

    def batch(self, requests: Sequence[Request]) -> list[Outcome]:
        """Answer in order. A call that failed, or that the budget forbids, gives its error."""
        keys = [self._key(request) for request in requests]
        unique = dict(zip(keys, requests, strict=True))
        outcomes: dict[str, Outcome] = {k: c for k in unique if (c := self.ledger.get(k))}
        self.on_answers(len(outcomes.keys() - self._asked))
        self._asked.update(unique)
        todo = [
            (key, self._seeded(request)) for key, request in unique.items() if key not in outcomes
        ]
        size = self._backend.batch_size * BATCHES_AT_ONCE if self._backend.batch_size > 1 else 1
        if self.ledger.budget is not None:  # a stop loses the calls in flight, so keep them few
            size = min(size, max(1, self.ledger.budget // (8 * self.concurrency)))
        chunks = [dict(todo[at : at + size]) for at in range(0, len(todo), size)]

        self._choose_probe(unique, outcomes)
        stopping = threading.Event()
        send = partial(self._send, stopping=stopping)
        # Its threads are daemons and are not waited for, so one Ctrl-C ends a run at once.
        with ThreadPool(self.concurrency) if self.concurrency > 1 else nullcontext() as pool:
            try:
                for answered in pool.imap_unordered(send, chunks) if pool else map(send, chunks):
                    outcomes |= answered
                    self.on_answers(len(answered))
                    self._choose_probe(unique, answered)
            finally:
                stopping.set()
        return [outcomes[key] for key in keys]

    def _choose_probe(self, requests: dict[str, Request], outcomes: dict[str, Outcome]) -> None:
        """Best is a request that was answered before, and else the one furthest from the first."""
        if self.repeatable and requests and not self._probe_works:
            answered = [key for key, o in outcomes.items() if isinstance(o, Completion)]
            self._probe, self._probe_works = requests[(answered or [*requests])[-1]], bool(answered)

    def _key(self, request: Request) -> str:
        # A bot that keeps state of its own is told the condition as well as the prompt.
        told = None if self.repeatable else (_fields(request.condition), request.conversation_id)
        seen = replace(request.prompt, preface="")
        call = (request.conversation, _fields(seen), dict(request.options), told)
        return digest([self.name, call, *self._draw(request)])

    def _draw(self, request: Request) -> tuple[int, ...]:
        """What tells equal requests apart."""
        return (self.seed, self.sample, *filter(None, [request.attempt]))

    def _seeded(self, request: Request) -> Request:
        if not self._backend.local:  # an API is sent only what the user set
            return request
        seed = zlib.crc32(repr((*self._draw(request), request.options.get("seed"))).encode())
        return replace(request, options={**request.options, "seed": seed})

    def _send(self, chunk: dict[str, Request], stopping: threading.Event) -> dict[str, Outcome]:
        spent = BudgetError(f"the budget of {self.ledger.budget} calls is spent")
        outcomes: dict[str, Outcome] = dict.fromkeys(chunk, spent)
        keys = list(chunk)
        for attempt in range(TRIES):
            self._wait_for_bot(stopping)
            if stopping.is_set():
                break
            keys = keys[: self.ledger.charge(len(keys))]
            answers = dict(zip(keys, self._call([chunk[key] for key in keys]), strict=True))
            self.ledger.put({k: a for k, a in answers.items() if isinstance(a, Completion)})
            outcomes |= answers
            again = {
                k: a for k, a in answers.items() if isinstance(a, BackendError) and a.transient
            }
            if not again or not self.repeatable or attempt == TRIES - 1:
                break
            stopping.wait(max(_pause(error, attempt) for error in again.values()))
            keys = list(again)
        return outcomes

    def _call(self, requests: list[Request]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        try:
            if len(requests) == 1:
                outcomes = [self._backend.complete(requests[0])]
            elif requests:
                outcomes = self._backend.batch(requests)
        except SteererError as error:
            outcomes = [error] * len(requests)
        for outcome in outcomes:
            self._failures = 0 if isinstance(outcome, Completion) else self._failures + 1
            if isinstance(outcome, BackendError) and outcome.status in (401, 404):
                raise BackendError(f"{outcome}. {_STOPPED}")
        return outcomes

    def _wait_for_bot(self, stopping: threading.Event) -> None:
        """Tell a bot that is down from messages that always fail, with one call at a time."""
        with self._probing:
            for attempt in range(TRIES):
                if (
                    self._failures < FAILURES_IN_A_ROW
                    or stopping.is_set()
                    or not self.ledger.charge(1)
                ):
                    return
                (outcome,) = self._call([self._seeded(self._probe)])
                if isinstance(outcome, Completion):
                    self.ledger.put({self._key(self._probe) + " probe": outcome})  # for its tokens
                    return
                if attempt < TRIES - 1 and isinstance(outcome, BackendError) and outcome.transient:
                    stopping.wait(_pause(outcome, attempt))
            stopping.set()
            raise BackendError(f"{outcome}. {_STOPPED}")


def _pause(error: BackendError, attempt: int) -> float:
    backoff = FIRST_WAIT * 2**attempt * random.uniform(0.5, 1.5)
    return float(min(max(error.retry_after or 0, backoff), LONGEST_WAIT))


def _fields(value: Condition | Prompt) -> list[object]:
    """A key's part. Past the first three, a field counts only when it is set, so old keys hold."""
    pairs = [(getattr(value, field.name), field) for field in fields(value)]
    later = [[field.name, own] for own, field in pairs[3:] if own != field.default]
    return [own for own, _ in pairs[:3]] + later
