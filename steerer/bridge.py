"""Calls across the border between sync and async code."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_starting = threading.Lock()


@functools.cache
def _background(pid: int) -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    # One loop for each process, since async clients are tied to the loop that first used them.
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="steerer-loop", daemon=True)
    thread.start()
    return loop, thread


def wait(awaitable: Awaitable[T]) -> T:
    """Block until `awaitable` is done. It works whether or not this thread runs an event loop."""

    async def run() -> T:
        return await awaitable

    with _starting:
        loop, thread = _background(os.getpid())
    if threading.current_thread() is thread:  # an async bot that makes a sync call of its own
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, run()).result()
    future = asyncio.run_coroutine_threadsafe(run(), loop)
    try:
        return future.result()
    finally:
        future.cancel()


def to_sync(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Iterate an async generator from sync code, closing it when the caller stops."""
    try:
        while (item := wait(anext(items, None))) is not None:
            yield item
    finally:
        wait(items.aclose())


async def to_async(items: Iterable[T]) -> AsyncGenerator[T, None]:
    """Iterate in a thread of its own, closing the iterator there when the caller stops."""
    iterator = iter(items)
    step = functools.partial(contextvars.copy_context().run, lambda: next(iterator, None))
    thread = ThreadPoolExecutor(1, "steerer-stream")
    try:
        while (item := await asyncio.wrap_future(thread.submit(step))) is not None:
            yield item
    finally:
        if isinstance(iterator, Generator):
            thread.submit(iterator.close)
        thread.shutdown(wait=False)
