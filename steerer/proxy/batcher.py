"""Gathers concurrent calls into batches, for a backend that has them."""

from collections.abc import Sequence

from steerer.adapters.base import BaseBackend
from steerer.types.reply import Completion
from steerer.types.request import Request
from steerer.utils.batching import MicroBatcher


class Batcher:
    """If a batch fails as a whole, each is tried alone: one client must not fail another."""

    def __init__(self, backend: BaseBackend) -> None:
        self._backend = backend
        self._batcher = MicroBatcher[Request, Completion](self._outcomes, backend.batch_size)

    async def acomplete(self, request: Request) -> Completion:
        """Answer one request."""
        return await self._batcher.submit(request)

    async def _outcomes(self, requests: list[Request]) -> Sequence[Completion | Exception]:
        try:
            return await self._backend.abatch(requests)
        except Exception as error:
            if len(requests) == 1 or not self._backend.repeatable:
                return [error] * len(requests)
            return [(await self._outcomes([request]))[0] for request in requests]
