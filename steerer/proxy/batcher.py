"""Lets concurrent requests share the passes of a model that answers in batches."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field

from steerer.backend import BaseBackend, Piece
from steerer.protocols import Request
from steerer.reply import Completion


@dataclass(eq=False)
class _Caller:
    request: Request
    stream: bool
    pieces: asyncio.Queue[Piece | Exception | None] = field(default_factory=asyncio.Queue)


class Batcher:
    """Whatever arrives while the model works forms its next batch, so nobody waits for company.

    A stream that has the model to itself comes token by token. In a batch, it comes in one piece.
    """

    def __init__(self, backend: BaseBackend) -> None:
        self._backend = backend
        self._waiting: deque[_Caller] = deque()
        self._running: set[_Caller] = set()
        self._pass: asyncio.Task[None] | None = None

    async def answer(self, request: Request, stream: bool) -> AsyncGenerator[Piece, None]:
        """Yield what the backend's `astream` would. The model stops when all its callers leave."""
        caller = _Caller(request, stream)
        self._waiting.append(caller)
        asyncio.get_running_loop().call_soon(self._start)
        try:
            while (piece := await caller.pieces.get()) is not None:
                if isinstance(piece, Exception):
                    raise piece
                yield piece
        finally:
            if caller in self._waiting:
                self._waiting.remove(caller)
            elif self._pass and self._running == {caller}:
                self._pass.cancel()
            self._running.discard(caller)

    def _start(self, _: object = None) -> None:
        if self._waiting and (self._pass is None or self._pass.done()):
            size = min(len(self._waiting), self._backend.batch_size)
            batch = [self._waiting.popleft() for _ in range(size)]
            self._running = set(batch)
            self._pass = asyncio.create_task(self._run(batch))
            self._pass.add_done_callback(self._start)

    async def _run(self, batch: list[_Caller]) -> None:
        try:
            if len(batch) == 1 and batch[0].stream:
                async with aclosing(self._backend.astream(batch[0].request)) as pieces:
                    async for piece in pieces:
                        batch[0].pieces.put_nowait(piece)
                return
            outcomes = await self._outcomes([caller.request for caller in batch])
            for caller, outcome in zip(batch, outcomes, strict=True):
                if isinstance(outcome, Completion):
                    caller.pieces.put_nowait(outcome.text)
                caller.pieces.put_nowait(outcome)
        except Exception as error:
            for caller in batch:
                caller.pieces.put_nowait(error)
        finally:
            for caller in batch:
                caller.pieces.put_nowait(None)

    async def _outcomes(self, requests: list[Request]) -> Sequence[Completion | Exception]:
        """If a batch fails as a whole, each is tried alone: one client must not fail another."""
        try:
            return await self._backend.abatch(requests)
        except Exception as error:
            if len(requests) == 1 or not self._backend.repeatable:
                return [error] * len(requests)
        return [(await self._outcomes([request]))[0] for request in requests]
