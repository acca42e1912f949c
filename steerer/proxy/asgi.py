"""One HTTP request and its response, as ASGI hands them over."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any
from urllib.parse import quote, unquote

from starlette.types import Receive, Scope, Send

from steerer.proxy.answer import Head, Headers, Item, Last
from steerer.turn.steps import Done
from steerer.wire.errors import Refusal


class ClientLeft(Exception):
    """The client closed its connection before the answer was complete."""


class Connection:
    """The request's parts, and the sink for its answer."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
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
        self.outcome: str | None = None
        self._finished = False

    async def body(self, limit: int, seconds: float) -> bytes:
        """The request's body. One that declares too great a length is refused unread."""
        declared = self.headers.get(b"content-length", b"")
        size = int(declared) if declared.isdigit() else 0
        body = bytearray()
        try:
            async with asyncio.timeout(seconds):
                while max(size, len(body)) <= limit:
                    message = await self._receive()
                    if message["type"] != "http.request":
                        raise ClientLeft
                    body += message.get("body", b"")
                    if not message.get("more_body") and len(body) <= limit:
                        return bytes(body)
        except TimeoutError:
            raise Refusal(408, "request_timeout", "the body did not arrive in time") from None
        raise Refusal(413, "request_too_large", f"the body is larger than {limit} bytes")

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
                    "headers": item.headers,
                }
                await self._send(head)
            else:
                self._finished = last = isinstance(item, Last)
                await self._send(
                    {"type": "http.response.body", "body": bytes(item), "more_body": not last}
                )

    async def relay(self, items: AsyncGenerator[Any]) -> Any:
        """Send what a generator yields. If that is a driver, return its result."""
        async with aclosing(items):
            async for item in items:
                if isinstance(item, Done):
                    return item.value
                await self.send(item)
        return await self.send(Last())
