"""One HTTP request and its response, as ASGI hands them over."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from starlette.types import Receive, Scope, Send

from steerer.proxy.answer import Head, Headers, Item, Last
from steerer.turn.steps import Done
from steerer.wire.errors import Refusal

_SMALL = 2**20
"""So much of each body needs no share of the memory."""
_SLICE = 2**18


@dataclass
class Memory:
    """The bytes that all large bodies may still take."""

    free: int


class ClientLeft(Exception):
    """The client closed its connection, or stopped reading, before the answer was complete."""


class Connection:
    """The request's parts, and the sink for its answer."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, seconds: float) -> None:
        self._receive, self._send, self._seconds = receive, send, seconds
        self.method: str = scope["method"]
        self.query: str = scope["query_string"].decode("latin-1")
        self.header_list: Headers = scope["headers"]
        self.headers = dict(self.header_list)
        self.server: str = (scope.get("server") or ("",))[0]
        raw = (scope.get("raw_path") or quote(scope["path"]).encode()).decode("latin-1")
        raw = raw.removeprefix(quote(scope.get("root_path", "")))
        self.raw_path: str = raw[3:] if raw.startswith("/v1/") else raw
        """Below the base URL, as the client wrote it."""
        self.path = unquote(self.raw_path).rstrip("/")
        self.anthropic = self.path == "/messages" or b"anthropic-version" in self.headers
        self.status = 0
        request_id = secrets.token_hex(8)
        self.about: dict[str, str | None] = {"request_id": request_id}
        """What the log says of the request."""
        self.added: Headers = [(b"x-steerer-request-id", request_id.encode())]
        """Our own headers, for any response."""
        self.reserved = 0
        self._finished = False

    async def body(self, limit: int, memory: Memory) -> bytes:
        """The request's body. One that declares too great a length is refused unread."""
        declared = self.headers.get(b"content-length", b"")
        size = int(declared) if declared.isdigit() else 0
        body = bytearray()
        try:
            async with asyncio.timeout(self._seconds):
                while max(size, len(body)) <= limit:
                    self._reserve(len(body), memory)
                    message = await self._receive()
                    if message["type"] != "http.request":
                        raise ClientLeft
                    body += message.get("body", b"")
                    if not message.get("more_body") and len(body) <= limit:
                        self._reserve(len(body), memory)
                        return bytes(body)
        except TimeoutError:
            raise Refusal(408, "request_timeout", "the body did not arrive in time") from None
        raise Refusal(413, "request_too_large", f"the body is larger than {limit} bytes")

    def _reserve(self, size: int, memory: Memory) -> None:
        more = max(size - _SMALL, 0) - self.reserved
        if more > memory.free:
            raise Refusal(503, "overloaded", "too many large requests at once", retry_after=1)
        memory.free, self.reserved = memory.free - more, self.reserved + more

    @asynccontextmanager
    async def while_present(self) -> AsyncIterator[None]:
        """Cancel what runs inside when the client leaves. The body must have been read."""

        async def watch() -> None:
            while (await self._receive())["type"] != "http.disconnect":
                pass
            if not self._finished:
                deadline.reschedule(0)

        try:
            async with asyncio.timeout(None) as deadline:
                watcher = asyncio.create_task(watch())
                try:
                    yield
                finally:
                    watcher.cancel()
        except TimeoutError:
            if deadline.expired():
                raise ClientLeft from None
            raise

    async def send(self, *items: Item) -> None:
        """Send more of the response."""
        for item in items:
            if isinstance(item, Head):
                self.status = item.status
                head = {
                    "type": "http.response.start",
                    "status": item.status,
                    "headers": item.headers + self.added,
                }
                await self._send(head)
            else:
                await self._send_body(item)

    async def _send_body(self, item: bytes) -> None:
        """In slices, so that a reader who stalls is noticed before all is buffered."""
        try:
            for start in range(0, len(item) or 1, _SLICE):
                self._finished = last = isinstance(item, Last) and start + _SLICE >= len(item)
                part = {"body": bytes(item[start : start + _SLICE]), "more_body": not last}
                async with asyncio.timeout(self._seconds):
                    await self._send({"type": "http.response.body", **part})
        except TimeoutError:
            raise ClientLeft from None

    async def relay(self, items: AsyncGenerator[Any]) -> Any:
        """Send what a generator yields. If that is a driver, return its result."""
        async with aclosing(items):
            async for item in items:
                if isinstance(item, Done):
                    return item.value
                await self.send(item)
        return await self.send(Last())
