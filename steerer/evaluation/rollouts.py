"""The rollout engine: every reply that is measured or learned from comes through here."""

import random
import threading
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace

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
FAILURES_IN_A_ROW = 20
"""After this many the bot is taken to be down, and the run stops so that it can be resumed."""
BATCHES_AT_ONCE = 3


class Rollouts(BaseBackend):
    """A backend around a backend, which adds a cache, a budget, retries and an exact count.

    Equal requests share one reply for each `seed` and `sample`; set `sample` to draw afresh.
    """

    def __init__(
        self,
        backend: BaseBackend,
        ledger: Ledger,
        *,
        budget: int | None = None,
        seed: int = 0,
        concurrency: int | None = None,
    ) -> None:
        self.name, self.model, self.repeatable = backend.name, backend.model, backend.repeatable
        self.concurrency = concurrency or backend.concurrency
        self.ledger, self.budget, self.seed, self.sample = ledger, budget, seed, 0
        self.on_answers: Callable[[int], object] = lambda count: None
        self._backend = backend.without_retries()
        self._asked: set[str] = set()
        self._failures = 0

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
        if self.budget is not None:  # a stop loses the calls in flight, so keep them few
            size = min(size, max(1, self.budget // (8 * self.concurrency)))
        chunks = [dict(todo[at : at + size]) for at in range(0, len(todo), size)]

        stopping = threading.Event()
        with ThreadPoolExecutor(self.concurrency) as pool:
            each = map if self.concurrency == 1 else pool.map
            try:
                for answered in each(lambda chunk: self._send(chunk, stopping), chunks):
                    outcomes |= answered
                    self.on_answers(len(answered))
                    self._watch(answered)
            finally:
                stopping.set()
                pool.shutdown(cancel_futures=True)
        return [outcomes[key] for key in keys]

    def _key(self, request: Request) -> str:
        # A bot that keeps state of its own is told the condition as well as the prompt.
        told = None if self.repeatable else (_fields(request.condition), request.conversation_id)
        call = (request.conversation, _fields(request.prompt), dict(request.options), told)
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
        spent = BudgetError(f"the budget of {self.budget} calls is spent")
        outcomes: dict[str, Outcome] = dict.fromkeys(chunk, spent)
        keys = list(chunk)
        for attempt in range(TRIES):
            keys = keys[: self.ledger.charge(len(keys), self.budget)]
            answers = dict(zip(keys, self._call([chunk[key] for key in keys]), strict=True))
            self.ledger.put({k: a for k, a in answers.items() if isinstance(a, Completion)})
            outcomes |= answers
            again = {
                k: a for k, a in answers.items() if isinstance(a, BackendError) and a.transient
            }
            if not again or not self.repeatable or attempt == TRIES - 1:
                break
            asked = max(error.retry_after or 0 for error in again.values())
            wait = max(asked, FIRST_WAIT * 2**attempt * random.uniform(0.5, 1.5))
            if stopping.wait(min(wait, LONGEST_WAIT)):
                break
            keys = list(again)
        return outcomes

    def _call(self, requests: list[Request]) -> list[Outcome]:
        try:
            if len(requests) == 1:
                return [self._backend.complete(requests[0])]
            return self._backend.batch(requests) if requests else []
        except SteererError as error:
            return [error] * len(requests)

    def _watch(self, answered: dict[str, Outcome]) -> None:
        for outcome in answered.values():
            if isinstance(outcome, Completion):
                self._failures = 0
            elif not isinstance(outcome, BudgetError):
                self._failures += 1
                # A bot that is down at the start should not be waited for twenty times over.
                unreachable = isinstance(outcome, BackendError) and (
                    outcome.status in (401, 404) or (outcome.transient and self.ledger.empty)
                )
                if unreachable or self._failures >= FAILURES_IN_A_ROW:
                    raise BackendError(f"{outcome}. The run stopped; the same command resumes it")


def _fields(value: Condition | Prompt) -> list[object]:
    """A key's part. Past the first three, a field counts only when it is set, so old keys hold."""
    pairs = [(getattr(value, field.name), field) for field in fields(value)]
    later = [[field.name, own] for own, field in pairs[3:] if own != field.default]
    return [own for own, _ in pairs[:3]] + later
