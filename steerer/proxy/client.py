"""Steers an SDK's client in process, by standing between it and its HTTP client."""

import datetime
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from contextlib import aclosing, closing
from functools import partial
from typing import Any

import httpx2

from steerer.adapters.base import Remote
from steerer.proxy.answer import OUR_HEADERS, Head, Headers, Item, refused
from steerer.proxy.exchange import Exchange
from steerer.proxy.planner import Planner
from steerer.settings import Settings
from steerer.turn.drivers import adrive, drive
from steerer.turn.steps import Emit, Steps
from steerer.types.errors import InputError, SteererError
from steerer.types.reply import Skip
from steerer.types.request import Request
from steerer.utils.forking import fork_safe
from steerer.wire.base import WireRequest
from steerer.wire.errors import Refusal, refusal_for
from steerer.wire.formats import gives_replies, wire_for

_Send = Callable[[httpx2.Request], Any]

_OTHER_FORMATS = ("Vertex", "Bedrock", "AWS")
_OF_THE_OLD_BODY = (b"content-length", b"content-encoding", b"transfer-encoding")


def wrap[Client](client: Client, **settings: Any) -> Client:
    """A copy of an OpenAI or Anthropic client, sync or async, whose replies are steered.

    `settings` are `Steerer`'s keywords. The copy shares the client's connections and options.
    """
    inner = getattr(client, "_client", None)
    if not isinstance(inner, httpx2.Client | httpx2.AsyncClient):
        raise InputError(
            "wrap takes an OpenAI or Anthropic client that uses httpx2, "
            f"not {type(client).__name__} with {type(inner).__module__.partition('.')[0]}"
        )
    for kind_name in (base.__name__ for base in type(client).__mro__):
        if any(cloud in kind_name for cloud in _OTHER_FORMATS):
            raise InputError(
                f"wrap cannot steer {kind_name}, which signs or reshapes its requests: "
                "call it from a backend of your own"
            )
    steering = Settings(**settings)
    if "backend" in settings:
        raise InputError("wrap takes no backend: the client is the bot")
    if steering.generation():
        raise InputError("give generation options to the client's own calls")
    if isinstance(inner, _Steered):  # new settings replace the old, so that prompts do not pile up
        inner = inner.inner
    kind = _SyncClient if isinstance(inner, httpx2.Client) else _AsyncClient
    sdk: Any = fork_safe(client)
    wrapped: Client = sdk.with_options(http_client=kind(inner, Planner(steering, remote=True)))
    return wrapped


class _Steered:
    """An HTTP client that lets the real one build and send every request."""

    def __init__(self, inner: Any, planner: Planner) -> None:
        self.inner, self._planner = inner, planner
        unused = httpx2.MockTransport(lambda request: httpx2.Response(500))
        super().__init__(transport=unused, timeout=inner.timeout)  # type: ignore[call-arg]

    def build_request(self, *args: Any, **kwargs: Any) -> httpx2.Request:
        request: httpx2.Request = self.inner.build_request(*args, **kwargs)
        return request

    @property
    def is_closed(self) -> bool:
        return bool(self.inner.is_closed)

    def _refusal(self, request: httpx2.Request) -> httpx2.Response | None:
        """With safety on, no reply may come by a path whose format we cannot read."""
        if not (self._planner.turn.safety and gives_replies(request.url.path)):
            return None
        refusal = Refusal(403, "path_refused", "with safety on, this path would go unchecked")
        body = refusal.body(anthropic="anthropic-version" in request.headers)
        return httpx2.Response(refusal.status, json=body, request=request)

    def _steps(self, kind: type[WireRequest], asked: httpx2.Request, send: _Send) -> Steps[None]:
        """Errors of the connection are left to the SDK, which knows how to retry and name them."""

        def fetch(request: Request) -> Any:
            headers, body = _about_no_body(asked.headers), wire.encode(request)
            return send(
                httpx2.Request(
                    "POST", asked.url, headers=headers, content=body, extensions=asked.extensions
                )
            )

        headers = {name.lower(): value for name, value in asked.headers.raw}
        fail: Any = partial(refused, anthropic=b"anthropic-version" in headers)
        try:
            exchange = Exchange(wire := kind(asked.content), fetch)
            fail = exchange.failure
            yield from exchange.steps(*self._planner.plan(wire, headers))
        except SteererError as error:
            yield from map(Emit, fail(refusal_for(error)))


class _SyncClient(_Steered, httpx2.Client):
    def send(self, request: httpx2.Request, *, stream: bool = False, **sending: Any) -> Any:
        if not (kind := _format_of(request)):
            return self._refusal(request) or _marked(
                self.inner.send(request, stream=stream, **sending)
            )

        def send(steered: httpx2.Request) -> Generator[Item]:
            with closing(self.inner.send(steered, stream=True, **sending)) as response:
                yield Head(response.status_code, _about_no_body(response.headers))
                yield from response.iter_bytes()

        began, items = time.perf_counter(), drive(self._steps(kind, request, send), Remote())
        response = _response(next(items), _Body(items), request, began)
        if not stream:
            response.read()
        return response

    def close(self) -> None:
        self.inner.close()


class _AsyncClient(_Steered, httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, *, stream: bool = False, **sending: Any) -> Any:
        if not (kind := _format_of(request)):
            return self._refusal(request) or _marked(
                await self.inner.send(request, stream=stream, **sending)
            )

        async def send(steered: httpx2.Request) -> AsyncGenerator[Item]:
            async with aclosing(await self.inner.send(steered, stream=True, **sending)) as response:
                yield Head(response.status_code, _about_no_body(response.headers))
                async with aclosing(response.aiter_bytes()) as chunks:
                    async for chunk in chunks:
                        yield chunk

        began, items = time.perf_counter(), adrive(self._steps(kind, request, send), Remote())
        response = _response(await anext(items), _Body(items), request, began)
        if not stream:
            await response.aread()
        return response

    async def aclose(self) -> None:
        await self.inner.aclose()


def _format_of(request: httpx2.Request) -> type[WireRequest] | None:
    anthropic = "anthropic-version" in request.headers
    return wire_for(request.method, request.url.path, anthropic=anthropic)


def _marked(response: httpx2.Response) -> httpx2.Response:
    if response.request.method == "POST" and gives_replies(response.request.url.path):
        response.headers["x-steerer-skipped"] = Skip.UNKNOWN_PATH
    return response


def _about_no_body(headers: httpx2.Headers) -> Headers:
    lowered = ((name.lower(), value) for name, value in headers.raw)
    return [h for h in lowered if h[0] not in _OF_THE_OLD_BODY and not h[0].startswith(OUR_HEADERS)]


def _response(head: Any, body: Any, request: httpx2.Request, began: float) -> httpx2.Response:
    response = httpx2.Response(head[0], headers=head[1], stream=body, request=request)
    response.elapsed = datetime.timedelta(seconds=time.perf_counter() - began)
    return response


class _Body(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Runs an exchange only as far as the caller reads. Closing it hangs up."""

    def __init__(self, items: Any) -> None:
        self._items = items

    def __iter__(self) -> Iterator[bytes]:
        return (bytes(item) for item in self._items if isinstance(item, bytes))

    def __aiter__(self) -> AsyncIterator[bytes]:
        return (bytes(item) async for item in self._items if isinstance(item, bytes))

    def close(self) -> None:
        self._items.close()

    async def aclose(self) -> None:
        await self._items.aclose()
