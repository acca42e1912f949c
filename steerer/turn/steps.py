"""A turn is a generator that yields these steps, and does no I/O of its own."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from steerer.types.errors import BackendError, SteererError
from steerer.types.protocols import Verdicts
from steerer.types.request import Request


class Delta(NamedTuple):
    """A stream's text with its place. A plain string is more text of the first choice."""

    text: str
    choice: int = 0
    ends: bool = False
    """Whether a block of text ends here, so that none of it may be held back any longer."""


@dataclass(slots=True)
class Ask:
    """Call the backend; gives its `Completion`."""

    request: Request
    skipped: str | None = None
    """Why the request has no prompt. The proxy says so even if the call fails."""


@dataclass(slots=True)
class AskAll:
    """Call the backend with a batch; gives a `Completion` or an error for each request."""

    requests: list[Request]


@dataclass(slots=True)
class Open:
    """Start a stream from the backend, closing the one before it."""

    request: Request
    skipped: str | None = None
    """As for `Ask`."""
    tentative: bool = False
    """Whether another `Open` may follow. If so, the proxy sends nothing before the first text."""
    source: Any = None
    """A generator to read in place of the backend's stream."""


class Read:
    """Gives the open stream's next piece, or None at its end."""


@dataclass(slots=True)
class Work:
    """Run something slow, off the event loop if there is one; gives its result, awaited."""

    job: Callable[[], Any]


class LongWork(Work):
    """Work on a long text. It has threads of its own, so that short work never queues behind it."""


class Wait(Work):
    """Wait for what is being done elsewhere. It holds no thread, so any number may wait at once."""

    def __init__(self, future: Future[Any]) -> None:
        self.future, self.job = future, future.result


class Score(Work):
    """Judge one part of a condition; gives the verdicts. Turns that run together share the call."""

    def __init__(
        self, judge: Callable[..., Verdicts], replies: list[str], messages: list[str]
    ) -> None:
        self.judge, self.replies, self.messages = judge, replies, messages
        self.job = partial(judge, replies, messages)


@dataclass(slots=True)
class Emit:
    """Hand a value to whoever iterates over the driver."""

    value: Any


Step = Ask | AskAll | Open | Read | Work | Emit
type Steps[T] = Generator[Step, Any, T]


@dataclass(slots=True)
class Done[T]:
    """A driver's last item: what the steps returned."""

    value: T


def advance[T](steps: Steps[T], result: object) -> Step | Done[T]:
    """Give `steps` the result of their last step, and return the next. An error is raised there."""
    try:
        return steps.throw(result) if isinstance(result, Exception) else steps.send(result)
    except StopIteration as end:
        return Done(end.value)


def delegate(step: Step) -> Steps[object]:
    """Have another generator's step carried out, and return its result or error for `advance`."""
    try:
        return (yield step)
    except Exception as error:
        return error


def together[T](turns: Sequence[Steps[T]]) -> Steps[list[T | SteererError]]:
    """Run turns side by side, calling bot and judges in batches. A failed turn gives its error."""
    ended: dict[int, T | SteererError] = {}
    answers: dict[int, object] = dict.fromkeys(range(len(turns)))
    while answers:
        paused: dict[int, Ask | Score | Wait] = {}
        for index, answer in answers.items():
            try:
                step = advance(turns[index], answer)
                while not isinstance(step, Ask | Score | Wait | Done):
                    step = advance(turns[index], (yield from delegate(step)))
            except SteererError as error:
                if error is not answer and not isinstance(error, BackendError):
                    raise  # a wrong setting, which would fail every turn
                ended[index] = error
                continue
            if isinstance(step, Done):
                ended[index] = step.value
            else:
                paused[index] = step
        answers = yield from _batched(paused)
    return [ended[index] for index in range(len(turns))]


def _batched(steps: dict[int, Ask | Score | Wait]) -> Steps[dict[int, object]]:
    """Each step's result. Turns wait only now that all have begun, so that they share a batch."""
    results: dict[int, object] = {}
    if asks := {i: step.request for i, step in steps.items() if isinstance(step, Ask)}:
        results |= zip(asks, (yield AskAll(list(asks.values()))), strict=True)
    by_judge: dict[Callable[..., Verdicts], dict[int, Score]] = defaultdict(dict)
    for index, step in steps.items():
        if isinstance(step, Score):
            by_judge[step.judge][index] = step
        elif isinstance(step, Wait):
            results[index] = yield from delegate(step)
    for judge, scores in by_judge.items():
        replies = [reply for step in scores.values() for reply in step.replies]
        messages = [message for step in scores.values() for message in step.messages]
        try:
            verdicts = iter((yield Score(judge, replies, messages)))
            results |= {i: list(islice(verdicts, len(s.replies))) for i, s in scores.items()}
        except Exception as error:
            results |= dict.fromkeys(scores, error)
    return results
