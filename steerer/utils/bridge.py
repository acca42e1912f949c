"""Calls across the border between sync and async code."""

import asyncio
import contextvars
import functools
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Coroutine, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, overload

_starting = threading.Lock()


@functools.cache
def _background(pid: int) -> asyncio.AbstractEventLoop:
    # One loop for each process, since async clients are tied to the loop that first used them.
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="steerer-loop", daemon=True).start()
    return loop


def in_background[T](coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Start a coroutine on steerer's own event loop."""
    with _starting:
        loop = _background(os.getpid())
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


@overload
def wait[T](value: Awaitable[T]) -> T: ...
@overload
def wait[T](value: Awaitable[T] | T) -> T: ...
def wait(value: Any) -> Any:
    """The value, awaited if need be. It works whether or not this thread runs an event loop."""
    if not isinstance(value, Awaitable):
        return value

    async def run() -> Any:
        try:
            return await value
        except SystemExit as error:  # it would stop the loop, and so every later call
            raise RuntimeError("the code called sys.exit") from error

    if threading.current_thread().name == "steerer-loop":  # an async bot makes a sync call
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, run()).result()
    future = in_background(run())
    try:
        return future.result()
    finally:
        future.cancel()


def to_sync[T](items: AsyncGenerator[T]) -> Generator[T]:
    """Iterate an async generator from sync code, closing it when the caller stops."""
    try:
        while (item := wait(anext(items, None))) is not None:
            yield item
    finally:
        wait(items.aclose())


async def to_async[T](items: Iterable[T]) -> AsyncGenerator[T]:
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
