"""Lets concurrent requests share the passes of a model that answers in batches."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, runtime_checkable

from steerer.backend import BaseBackend, Outcome, Piece
from steerer.protocols import Request
from steerer.reply import Completion


@runtime_checkable
class _Live(Protocol):
    """A backend that shows a batch's texts as they are made, as local models do."""

    async def abatch_live(
        self, requests: Sequence[Request], listeners: Sequence[Callable[[str], object] | None]
    ) -> list[Outcome]: ...


@dataclass(eq=False)
class _Caller:
    request: Request
    stream: bool
    pieces: asyncio.Queue[Piece | Exception | None] = field(default_factory=asyncio.Queue)
    spoken: bool = False

    def say(self, text: str) -> None:
        self.spoken = True
        self.pieces.put_nowait(text)


class Batcher:
    """Whatever arrives while the model works forms its next batch, so nobody waits for company.

    A stream comes token by token, unless it shares a batch of a backend that is not `_Live`.
    """

    def __init__(self, backend: BaseBackend) -> None:
        self._backend = backend
        self._live = backend if isinstance(backend, _Live) else None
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
            if len(batch) == 1 and batch[0].stream and not self._live:
                async with aclosing(self._backend.astream(batch[0].request)) as pieces:
                    async for piece in pieces:
                        batch[0].pieces.put_nowait(piece)
                return
            for caller, outcome in zip(batch, await self._outcomes(batch), strict=True):
                if isinstance(outcome, Completion) and not caller.spoken:
                    caller.say(outcome.text)
                caller.pieces.put_nowait(outcome)
        except Exception as error:
            for caller in batch:
                caller.pieces.put_nowait(error)
        finally:
            for caller in batch:
                caller.pieces.put_nowait(None)

    async def _outcomes(self, batch: list[_Caller]) -> Sequence[Completion | Exception]:
        """If a batch fails as a whole, each is tried alone: one client must not fail another."""
        requests = [caller.request for caller in batch]
        try:
            if not self._live:
                return await self._backend.abatch(requests)
            soon = asyncio.get_running_loop().call_soon_threadsafe

            def say(caller: _Caller, text: str) -> None:
                soon(caller.say, text)

            listeners = [partial(say, caller) if caller.stream else None for caller in batch]
            return await self._live.abatch_live(requests, listeners)
        except Exception as error:
            if len(batch) == 1 or not self._backend.repeatable:
                return [error] * len(batch)
            return [error if c.spoken else (await self._outcomes([c]))[0] for c in batch]
