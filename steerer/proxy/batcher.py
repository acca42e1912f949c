"""A backend whose concurrent calls share the passes of the model behind it."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from steerer.adapters.base import BaseBackend
from steerer.types.reply import Completion, Piece
from steerer.types.request import Request
from steerer.utils.batching import MicroBatcher


@dataclass(eq=False)
class _Caller:
    request: Request
    listener: Callable[[str], object] | None = None
    spoken: bool = False

    def say(self, text: str) -> None:
        self.spoken = True
        if self.listener:
            self.listener(text)


class Batcher:
    """Streams share a batch only where the backend has `abatch_live`, as local models do."""

    def __init__(self, backend: BaseBackend) -> None:
        self._backend, self._live = backend, getattr(backend, "abatch_live", None)
        self._batcher = MicroBatcher[_Caller, Completion](self._outcomes, backend.batch_size)

    async def acomplete(self, request: Request) -> Completion:
        """Answer one request."""
        return await self._batcher.submit(_Caller(request))

    def astream(self, request: Request) -> AsyncGenerator[Piece]:
        """Yield the answer as it is made."""
        return self._shared_stream(request) if self._live else self._backend.astream(request)

    async def _shared_stream(self, request: Request) -> AsyncGenerator[Piece]:
        pieces: asyncio.Queue[str | None] = asyncio.Queue()
        caller = _Caller(request, pieces.put_nowait)
        answer = asyncio.create_task(self._batcher.submit(caller))
        answer.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            while (piece := await pieces.get()) is not None:
                yield piece
            yield answer.result()
        finally:
            answer.cancel()

    async def _outcomes(self, batch: list[_Caller]) -> Sequence[Completion | Exception]:
        """If a batch fails as a whole, each is tried alone: one client must not fail another."""
        requests = [caller.request for caller in batch]
        try:
            if self._live:
                soon: Any = asyncio.get_running_loop().call_soon_threadsafe
                listeners = [c.listener and partial(soon, c.say) for c in batch]
                return list(await self._live(requests, listeners))
            return await self._backend.abatch(requests)
        except Exception as error:
            if len(batch) == 1 or not self._backend.repeatable:
                return [error] * len(batch)
            return [error if c.spoken else (await self._outcomes([c]))[0] for c in batch]
