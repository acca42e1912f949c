"""Lets concurrent callers share the passes of a model that works in batches."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice
from typing import Any


class MicroBatcher[Item, Result]:
    """Whatever arrives while the model works forms its next batch, so nobody waits for company.

    `work` gives a result or an exception for each item. It is cancelled when all its callers leave.
    """

    def __init__(
        self, work: Callable[[list[Item]], Awaitable[Sequence[Result | Exception]]], size: int
    ) -> None:
        self._work, self._size = work, size
        self._waiting: dict[asyncio.Future[Result], Item] = {}
        self._worker: asyncio.Task[None] | None = None

    async def submit(self, item: Item) -> Result:
        """The item's result."""
        loop = asyncio.get_running_loop()
        if self._worker is None or self._worker.done() or self._worker.get_loop() is not loop:
            self._waiting, self._worker = {}, loop.create_task(self._serve())
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting[future] = item
        try:
            return await future
        finally:
            self._waiting.pop(future, None)

    async def _serve(self) -> None:
        while futures := list(islice(self._waiting, self._size)):
            work = asyncio.ensure_future(self._work([self._waiting.pop(f) for f in futures]))
            callers: asyncio.Future[Any] = asyncio.gather(*futures, return_exceptions=True)
            await asyncio.wait([work, callers], return_when=asyncio.FIRST_COMPLETED)
            if work.cancel():
                continue
            error = work.exception()
            results = [error] * len(futures) if error else work.result()
            for future, result in zip(futures, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, BaseException):
                    future.set_exception(result)
                else:
                    future.set_result(result)
