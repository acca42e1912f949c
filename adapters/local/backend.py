"""A backend around any engine that turns tokens into tokens."""

import asyncio
import os
import queue
import threading
import weakref
from abc import abstractmethod
from collections.abc import AsyncGenerator, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from steerer.adapters.base import BaseBackend
from steerer.adapters.local.formats import Format
from steerer.adapters.local.job import Call, Job
from steerer.types.reply import Completion, Outcome, Piece, unwrap
from steerer.types.request import Request


class LocalBackend(BaseBackend):
    """Streams, batches, stop strings and cancellation for a model in this process.

    All callers share one thread, which runs the model for as long as any of them waits.
    """

    local = shares_passes = True

    def __init__(
        self, form: Format, context: int, ends: int | list[int] | None, *, causal: bool = True
    ) -> None:
        self.format, self.context, self.prefill = form, context, causal
        self.encoder_decoder = not causal
        listed = ends if isinstance(ends, list) else [ends]
        self.end_tokens = {end for end in (*listed, form.tokenizer.eos_token_id) if end is not None}
        self._lock = threading.Lock()
        self._arrived: list[Call] = []
        self._worker: threading.Thread | None = None
        self._working = False
        _backends.add(self)

    @abstractmethod
    def advance(self, jobs: list[Job]) -> None:
        """Do some of the work on `jobs`: all that are not over, with the oldest first."""

    def beams(self, options: Mapping[str, Any]) -> int:
        """How many beams a call with these options searches."""
        return 1

    def complete(self, request: Request) -> Completion:
        """Answer one request."""
        return unwrap(self.batch([request])[0])

    async def acomplete(self, request: Request) -> Completion:
        """Answer one request; cancelling it stops the model."""
        return unwrap((await self.abatch([request]))[0])

    def batch(self, requests: Sequence[Request]) -> list[Outcome]:
        """Answer many requests, `batch_size` at a time."""
        with self._running(calls := list(map(Call, requests))):
            return [call.answer.result() for call in calls]

    async def abatch(self, requests: Sequence[Request]) -> list[Outcome]:
        """The async twin of `batch`; cancelling it stops the model."""
        with self._running(calls := list(map(Call, requests))):
            return [await asyncio.wrap_future(call.answer) for call in calls]

    def stream(self, request: Request) -> Generator[Piece]:
        """Yield text as tokens are made. Closing the generator stops the model."""
        pieces: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        call = Call(request, pieces.put)
        call.answer.add_done_callback(lambda _: pieces.put(None))
        with self._running([call]):
            yield from iter(pieces.get, None)
        yield unwrap(call.answer.result())

    async def astream(self, request: Request) -> AsyncGenerator[Piece]:
        """The async twin of `stream`."""
        pieces: asyncio.Queue[str | None] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def put(piece: str | None) -> None:
            with suppress(RuntimeError):  # the caller's loop has closed
                loop.call_soon_threadsafe(pieces.put_nowait, piece)

        call = Call(request, put)
        call.answer.add_done_callback(lambda _: put(None))
        with self._running([call]):
            while (piece := await pieces.get()) is not None:
                yield piece
        yield unwrap(call.answer.result())

    @contextmanager
    def _running(self, calls: list[Call]) -> Iterator[None]:
        with self._lock:
            self._arrived += calls
            alive = self._worker and self._worker.is_alive()  # no thread survives a fork
            if not (self._working and alive):
                self._working = True
                self._worker = threading.Thread(target=self._work, name="steerer-model")
                self._worker.start()
        try:
            yield
        finally:
            for call in calls:
                call.answer.cancel()

    def _work(self) -> None:
        jobs: list[Job] = []
        while True:
            jobs = [job for job in jobs if not job.over]
            with self._lock:
                calls, self._arrived = self._arrived, []
                if not (calls or jobs):
                    self._working = False
                    return
            for call in calls:
                with self.failing([call]):
                    call.start(self)
                    jobs += call.jobs
            if jobs:
                with self.failing([job.call for job in jobs]):
                    self.advance(jobs)
                    for job in jobs:
                        job.call.finish()

    @contextmanager
    def failing(self, calls: Sequence[Call]) -> Iterator[None]:
        """An error inside fails these calls, and no others."""
        try:
            yield
        except Exception as error:
            for call in calls:
                call.fail(self.name, error)


_backends: weakref.WeakSet[LocalBackend] = weakref.WeakSet()


def _let_workers_end() -> None:
    """A worker outlives its last answer, and a lock that it holds in MKL would hang the child."""
    for worker in [backend._worker for backend in _backends]:
        if worker and worker.ident and worker is not threading.current_thread():
            worker.join(timeout=10)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_let_workers_end)
