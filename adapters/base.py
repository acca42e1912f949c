"""Everything a backend can offer, each part derived from `complete` until it is overridden."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

from steerer.types.errors import InputError, SteererError
from steerer.types.reply import Completion, Outcome, Piece
from steerer.types.request import Request
from steerer.utils.bridge import to_async


class BaseBackend(ABC):
    """A backend with sync, async, streaming and batch calls."""

    name: str = "custom"
    """Identifies the bot in reports and caches."""
    model: str | None = None
    """The model's public name, by which a bundled policy is chosen."""
    repeatable: bool = True
    """False if a call has side effects, so that it must never be made twice."""
    local: bool = False
    """True for a model in this process, which takes a `seed` and any sampling option."""
    remote: bool = False
    """True for a chat API, whose server may keep a system prompt of its own, or refuse one."""
    prefill: bool = False
    """True if it continues a last message from the assistant: see `Prompt.opening`."""
    concurrency: int = 1
    """How many of a batch's calls may run at once."""
    batch_size: int = 1
    """How many requests `batch` answers in one pass of the model."""
    shares_passes: bool = False
    """True if calls that overlap share those passes by themselves."""

    @property
    def streams(self) -> bool:
        """False if it answers in one piece, even for a stream."""
        return (type(self).stream, type(self).astream) != (BaseBackend.stream, BaseBackend.astream)

    @abstractmethod
    def complete(self, request: Request) -> Completion:
        """Answer one request."""

    async def acomplete(self, request: Request) -> Completion:
        """Answer one request without blocking the event loop."""
        return await asyncio.to_thread(self.complete, request)

    def stream(self, request: Request) -> Generator[Piece]:
        """Yield the answer as it is made. Closing the generator stops the work."""
        completion = self.complete(request)
        yield completion.text
        yield completion

    def astream(self, request: Request) -> AsyncGenerator[Piece]:
        """The async twin of `stream`."""
        return to_async(self.stream(request)) if self.streams else self._in_one_piece(request)

    async def _in_one_piece(self, request: Request) -> AsyncGenerator[Piece]:
        completion = await self.acomplete(request)
        yield completion.text
        yield completion

    def batch(self, requests: Sequence[Request]) -> list[Outcome]:
        """Answer many requests, in order. One that fails gives its error in its place."""

        def one(request: Request) -> Outcome:
            try:
                return self.complete(request)
            except SteererError as error:
                return error

        if self.concurrency == 1:
            return [one(request) for request in requests]
        with ThreadPoolExecutor(self.concurrency) as pool:
            return list(pool.map(one, requests))

    async def abatch(self, requests: Sequence[Request]) -> list[Outcome]:
        """The async twin of `batch`."""
        if self.batch_size > 1:
            return await asyncio.to_thread(self.batch, requests)
        slots = asyncio.Semaphore(self.concurrency)

        async def one(request: Request) -> Outcome:
            async with slots:
                try:
                    return await self.acomplete(request)
                except SteererError as error:
                    return error

        return await asyncio.gather(*map(one, requests))

    def without_retries(self) -> BaseBackend:
        """This backend with no retries of its own, so that every call can be counted."""
        return self


class Remote(BaseBackend):
    """Stands for a bot that someone else calls, as the proxy calls its upstream."""

    streams = remote = True

    def __init__(self, model: str | None = None) -> None:
        self.model = model

    def complete(self, request: Request) -> Completion:
        raise InputError("the upstream answers only clients' own requests, with their own keys")
