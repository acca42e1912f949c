"""Carry a turn's steps out against a backend, so that sync and async calls share all logic."""

import asyncio
import functools
import os
from collections.abc import AsyncGenerator, Awaitable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack
from typing import Any

from steerer.adapters.base import BaseBackend
from steerer.turn.steps import (
    Ask,
    AskAll,
    Done,
    Emit,
    LongWork,
    Open,
    Read,
    Steps,
    Wait,
    Work,
    advance,
)
from steerer.utils.bridge import wait
from steerer.utils.machine import CORES


@functools.cache
def _long_queue(pid: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, CORES // 2), "steerer-long")


def drive[T](steps: Steps[T], backend: BaseBackend) -> Generator[Any | Done[T]]:
    """Carry out `steps`, yielding what they emit and then their result."""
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
                        pieces = step.source or backend.stream(request)
                        stream.callback(pieces.close)
                    case Read():
                        result = next(pieces, None)
                    case Work(job):
                        result = wait(job())
                    case Emit(value):
                        yield value
            except Exception as error:
                result = error
    yield step


async def adrive[T](steps: Steps[T], backend: BaseBackend) -> AsyncGenerator[Any | Done[T]]:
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
                        pieces = step.source or backend.astream(request)
                        stream.push_async_callback(pieces.aclose)
                    case Read():
                        result = await anext(pieces, None)
                    case Wait():
                        result = await asyncio.wrap_future(step.future)
                    case LongWork(job):
                        result = await asyncio.wrap_future(_long_queue(os.getpid()).submit(job))
                    case Work(job):
                        result = await asyncio.to_thread(job)
                        if isinstance(result, Awaitable):
                            result = await result
                    case Emit(value):
                        yield value
            except Exception as error:
                result = error
    yield step


def run[T](steps: Steps[T], backend: BaseBackend) -> T:
    """Carry out `steps` and return their result."""
    (done,) = [item for item in drive(steps, backend) if isinstance(item, Done)]
    return done.value


async def arun[T](steps: Steps[T], backend: BaseBackend) -> T:
    """The async twin of `run`."""
    (done,) = [item async for item in adrive(steps, backend) if isinstance(item, Done)]
    return done.value
