"""How a turn runs. A turn is a generator that yields steps and does no I/O of its own.

`drive` and `adrive` carry the steps out against a backend, so sync and async calls share all logic.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, ExitStack, aclosing, closing
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from steerer.backend import BaseBackend
from steerer.errors import BackendError, SteererError
from steerer.protocols import Request

T = TypeVar("T")


class Delta(str):
    """A stream's text with its place. A plain string is more text of the first choice."""

    choice: int
    ends: bool
    """Whether a block of text ends here, so that none of it may be held back any longer."""

    def __new__(cls, text: str, choice: int = 0, *, ends: bool = False) -> Delta:
        delta = super().__new__(cls, text)
        delta.choice, delta.ends = choice, ends
        return delta


def place(piece: str) -> tuple[int, bool]:
    """The choice that a piece of text belongs to, and whether it ends a block."""
    return (piece.choice, piece.ends) if isinstance(piece, Delta) else (0, False)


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


class Read:
    """Gives the open stream's next piece, or None at its end."""


@dataclass(slots=True)
class Work:
    """Run something slow, off the event loop if there is one; gives its result."""

    job: Callable[[], Any]


class Wait(Work):
    """Wait for what is being done elsewhere. It holds no thread, so any number may wait at once."""

    def __init__(self, future: Future[Any]) -> None:
        self.future, self.job = future, future.result


Step = Ask | AskAll | Open | Read | Work | str
"""A string is text for the caller of a stream."""
Steps = Generator[Step, Any, T]


@dataclass(slots=True)
class Done(Generic[T]):
    """A driver's last item: what the steps returned."""

    value: T


def advance(steps: Steps[T], result: object) -> Step | Done[T]:
    """Give `steps` the result of their last step, and return the next. An error is raised there."""
    try:
        return steps.throw(result) if isinstance(result, SteererError) else steps.send(result)
    except StopIteration as end:
        return Done(end.value)


def delegate(step: Step) -> Steps[object]:
    """Have another generator's step carried out, and return its result or error for `advance`."""
    try:
        return (yield step)
    except SteererError as error:
        return error


def drive(steps: Steps[T], backend: BaseBackend) -> Generator[str | Done[T], None, None]:
    """Carry out `steps`, yielding their text and then their result."""
    result: object = None
    with ExitStack() as stream:
        while not isinstance(step := advance(steps, result), Done):
            result = None
            try:
                match step:
                    case Ask(request):
                        result = backend.complete(request)
                    case AskAll(requests):
                        result = backend.batch(requests)
                    case Open(request):
                        stream.close()
                        pieces = stream.enter_context(closing(backend.stream(request)))
                    case Read():
                        result = next(pieces, None)
                    case Work(job):
                        result = job()
                    case str():
                        yield step
            except SteererError as error:
                result = error
    yield step


async def adrive(steps: Steps[T], backend: BaseBackend) -> AsyncGenerator[str | Done[T], None]:
    """The async twin of `drive`."""
    result: object = None
    async with AsyncExitStack() as stream:
        while not isinstance(step := advance(steps, result), Done):
            result = None
            try:
                match step:
                    case Ask(request):
                        result = await backend.acomplete(request)
                    case AskAll(requests):
                        result = await backend.abatch(requests)
                    case Open(request):
                        await stream.aclose()
                        opened = aclosing(backend.astream(request))
                        pieces = await stream.enter_async_context(opened)
                    case Read():
                        result = await anext(pieces, None)
                    case Wait():
                        result = await asyncio.wrap_future(step.future)
                    case Work(job):
                        result = await asyncio.to_thread(job)
                    case str():
                        yield step
            except SteererError as error:
                result = error
    yield step


def run(steps: Steps[T], backend: BaseBackend) -> T:
    """Carry out `steps` and return their result."""
    (done,) = [item for item in drive(steps, backend) if isinstance(item, Done)]
    return done.value


async def arun(steps: Steps[T], backend: BaseBackend) -> T:
    """The async twin of `run`."""
    (done,) = [item async for item in adrive(steps, backend) if isinstance(item, Done)]
    return done.value


def together(turns: Sequence[Steps[T]]) -> Steps[list[T | SteererError]]:
    """Run turns side by side, with their calls sent as batches. A failed turn gives its error."""
    ended: dict[int, T | SteererError] = {}
    answers: dict[int, object] = dict.fromkeys(range(len(turns)))
    while answers:
        asking: dict[int, Request] = {}
        waiting: dict[int, Wait] = {}
        for index, answer in answers.items():
            try:
                step = advance(turns[index], answer)
                while not isinstance(step, Ask | Wait | Done):
                    step = advance(turns[index], (yield from delegate(step)))
            except SteererError as error:
                if error is not answer and not isinstance(error, BackendError):
                    raise  # a wrong setting, which would fail every turn
                ended[index] = error
                continue
            if isinstance(step, Ask):
                asking[index] = step.request
            elif isinstance(step, Wait):  # only once all have begun, so that they share a batch
                waiting[index] = step
            else:
                ended[index] = step.value
        outcomes = (yield AskAll(list(asking.values()))) if asking else []
        answers = dict(zip(asking, outcomes, strict=True))
        for index, wait in waiting.items():
            answers[index] = yield from delegate(wait)
    return [ended[index] for index in range(len(turns))]
