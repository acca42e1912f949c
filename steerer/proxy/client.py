"""Steers an SDK's client in process, by standing between it and its HTTP client."""

from __future__ import annotations

import asyncio
import datetime
import time
import types
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Generator, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import httpx2

from steerer.errors import InputError, SteererError
from steerer.forking import fork_safe
from steerer.protocols import Request
from steerer.proxy.errors import refusal_for
from steerer.proxy.exchange import Answer, Exchange, Headers, Sink, refuse
from steerer.proxy.steering import OUR_HEADERS, WIRES, Steering
from steerer.proxy.wire import WireRequest

Client = TypeVar("Client")
Head = tuple[int, Headers]
Run = Callable[[Sink], Coroutine[Any, None, None]]

_OF_THE_OLD_BODY = (b"content-length", b"content-encoding", b"transfer-encoding")


def wrap(client: Client, **settings: Any) -> Client:
    """A copy of an OpenAI or Anthropic client, sync or async, whose replies are steered.

    `settings` are `Steerer`'s keywords. The copy shares the client's connections and options.
    """
    inner = getattr(client, "_client", None)
    if not isinstance(inner, httpx2.Client | httpx2.AsyncClient):
        raise InputError(
            "wrap takes an OpenAI or Anthropic client that uses httpx2, "
            f"not {type(client).__name__} with {type(inner).__module__.partition('.')[0]}"
        )
    if settings.get("options"):
        raise InputError("give generation options to the client's own calls")
    if isinstance(inner, _Steered):  # new settings replace the old, so that prompts do not pile up
        inner = inner.inner
    kind = _SyncClient if isinstance(inner, httpx2.Client) else _AsyncClient
    sdk: Any = fork_safe(client)
    wrapped: Client = sdk.with_options(http_client=kind(inner, Steering(None, settings)))
    return wrapped


class _Steered:
    """An HTTP client that lets the real one build and send every request."""

    def __init__(self, inner: Any, steering: Steering) -> None:
        self.inner, self._steering = inner, steering
        unused = httpx2.MockTransport(lambda request: httpx2.Response(500))
        super().__init__(transport=unused, timeout=inner.timeout)  # type: ignore[call-arg]

    def build_request(self, *args: Any, **kwargs: Any) -> httpx2.Request:
        request: httpx2.Request = self.inner.build_request(*args, **kwargs)
        return request

    @property
    def is_closed(self) -> bool:
        return bool(self.inner.is_closed)

    async def _exchange(
        self, kind: type[WireRequest], request: httpx2.Request, sending: dict[str, Any], sink: Sink
    ) -> None:
        """Errors of the connection are left to the SDK, which knows how to retry and name them."""
        headers = {name.lower(): value for name, value in request.headers.raw}
        exchange = None
        try:
            wire = kind(request.content)
            fetch = partial(self._fetch, wire, request, sending)
            exchange = Exchange(wire, fetch, sink, blocking=isinstance(self, httpx2.Client))
            await exchange.run(*self._steering.plan(wire, headers))
        except SteererError as error:
            refusal, anthropic = refusal_for(error), b"anthropic-version" in headers
            await (
                exchange.fail(refusal) if exchange else refuse(sink, refusal, anthropic=anthropic)
            )

    @asynccontextmanager
    async def _fetch(
        self, wire: WireRequest, asked: httpx2.Request, sending: dict[str, Any], request: Request
    ) -> AsyncIterator[Answer]:
        headers, body = _about_no_body(asked.headers), wire.encode(request)
        steered = httpx2.Request(
            "POST", asked.url, headers=headers, content=body, extensions=asked.extensions
        )
        sent = self.inner.send(steered, stream=True, **sending)
        blocking = isinstance(sent, httpx2.Response)
        response = sent if blocking else await sent
        chunks = _as_async(response.iter_bytes()) if blocking else response.aiter_bytes()
        try:
            yield Answer(response.status_code, _about_no_body(response.headers), chunks)
        finally:
            await chunks.aclose()
            response.close() if blocking else await response.aclose()


class _SyncClient(_Steered, httpx2.Client):
    def send(self, request: httpx2.Request, *, stream: bool = False, **sending: Any) -> Any:
        if not (kind := _format_of(request)):
            return self.inner.send(request, stream=stream, **sending)
        began = time.perf_counter()
        body = _SyncBody(self._exchange(kind, request, sending, _Pausing()))
        response = _response(next(body.items), body, request, began)
        if not stream:
            response.read()
        return response

    def close(self) -> None:
        self.inner.close()


class _AsyncClient(_Steered, httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, *, stream: bool = False, **sending: Any) -> Any:
        if not (kind := _format_of(request)):
            return await self.inner.send(request, stream=stream, **sending)
        began = time.perf_counter()
        body = _AsyncBody(partial(self._exchange, kind, request, sending))
        response = _response(await anext(body.items), body, request, began)
        if not stream:
            await response.aread()
        return response

    async def aclose(self) -> None:
        await self.inner.aclose()


def _format_of(request: httpx2.Request) -> type[WireRequest] | None:
    path = request.url.path
    # OpenAI has a path that ends in /messages too.
    if request.method != "POST" or (
        path.endswith("/messages") and "anthropic-version" not in request.headers
    ):
        return None
    return next((kind for ending, kind in WIRES.items() if path.endswith(ending)), None)


def _about_no_body(headers: httpx2.Headers) -> Headers:
    lowered = ((name.lower(), value) for name, value in headers.raw)
    return [h for h in lowered if h[0] not in _OF_THE_OLD_BODY and not h[0].startswith(OUR_HEADERS)]


def _response(head: Any, body: Any, request: httpx2.Request, began: float) -> httpx2.Response:
    response = httpx2.Response(head[0], headers=head[1], stream=body, request=request)
    response.elapsed = datetime.timedelta(seconds=time.perf_counter() - began)
    return response


async def _as_async(chunks: Iterator[bytes]) -> AsyncGenerator[bytes, None]:
    for chunk in chunks:
        yield chunk


@types.coroutine
def _pause(item: Head | bytes) -> Generator[Head | bytes, None, None]:
    yield item


class _Pausing:
    """A sink for an exchange with no event loop: each item pauses it until the caller reads on."""

    async def start(self, status: int, headers: Headers) -> None:
        await _pause((status, headers))

    async def write(self, data: bytes, *, last: bool = False) -> None:
        await _pause(data)


class _SyncBody(httpx2.SyncByteStream):
    """Runs an exchange in the caller's thread, only as far as the caller reads."""

    def __init__(self, exchange: Coroutine[Any, None, None]) -> None:
        self.items = self._run(exchange)

    @staticmethod
    def _run(exchange: Coroutine[Any, None, None]) -> Generator[Any, None, None]:
        try:
            with suppress(StopIteration):
                while True:
                    yield exchange.send(None)
        except GeneratorExit:
            with suppress(asyncio.CancelledError):
                exchange.throw(asyncio.CancelledError())

    def __iter__(self) -> Iterator[bytes]:
        return self.items

    def close(self) -> None:
        self.items.close()


class _Queued:
    """A sink for an exchange that runs as a task. It gets at most one item ahead of the caller."""

    def __init__(self) -> None:
        self.queue: asyncio.Queue[Head | bytes | Exception | None] = asyncio.Queue(1)

    async def start(self, status: int, headers: Headers) -> None:
        await self.queue.put((status, headers))

    async def write(self, data: bytes, *, last: bool = False) -> None:
        await self.queue.put(data)

    async def fill(self, exchange: Run) -> None:
        try:
            await exchange(self)
        except Exception as error:
            await self.queue.put(error)
        else:
            await self.queue.put(None)


class _AsyncBody(httpx2.AsyncByteStream):
    """Closing it, dropping it or cancelling its reader cancels the exchange."""

    def __init__(self, exchange: Run) -> None:
        self.items = self._run(exchange)

    @staticmethod
    async def _run(exchange: Run) -> AsyncGenerator[Any, None]:
        sink = _Queued()
        task = asyncio.create_task(sink.fill(exchange))
        try:
            while (item := await sink.queue.get()) is not None:
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            if task.cancel():
                await asyncio.wait([task])

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self.items

    async def aclose(self) -> None:
        await self.items.aclose()
