"""One steered request, from its body to the last byte of its answer.

An exchange is the backend of its own turn: a call sends the body on with the prompt in it, and what
the turn releases is written back in the same format. The server and the wrapped client share it.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, aclosing
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import quote

from steerer.backend import BaseBackend, Piece
from steerer.bridge import wait
from steerer.errors import SteererError
from steerer.protocols import Request
from steerer.proxy.codec import EventSplitter, data_of, dump, load, within_limit
from steerer.proxy.errors import Refusal
from steerer.proxy.relay import Relay
from steerer.proxy.wire import WireRequest
from steerer.reply import Completion, Reply
from steerer.steps import Ask, Done, Open, Steps, Work, advance, arun, delegate, place
from steerer.turn import Turn

Headers = list[tuple[bytes, bytes]]
"""With names in lower case."""


@dataclass(slots=True)
class Answer:
    """An HTTP response that has begun to arrive, with its body already decompressed."""

    status: int
    headers: Headers
    chunks: AsyncIterator[bytes]
    skipped: str | None = None
    """Why a backend could not use the prompt."""

    async def read(self) -> bytes:
        """The whole body."""
        body = bytearray()
        async for chunk in self.chunks:
            body += chunk
            within_limit(body)
        return bytes(body)


Fetch = Callable[[Request], AbstractAsyncContextManager[Answer]]


class Sink(Protocol):
    """Where an answer goes."""

    async def start(self, status: int, headers: Headers) -> None:
        """Send the head."""

    async def write(self, data: bytes, *, last: bool = False) -> None:
        """Send more of the body."""


async def send_whole(sink: Sink, status: int, headers: Headers, body: bytes) -> None:
    """Send a complete response."""
    await sink.start(status, [*headers, (b"content-length", b"%d" % len(body))])
    await sink.write(body, last=True)


async def refuse(sink: Sink, refusal: Refusal, *, anthropic: bool) -> None:
    """Send an error of our own."""
    headers = encoded({"content-type": "application/json", **refusal.headers}.items())
    await send_whole(sink, refusal.status, headers, dump(refusal.body(anthropic)))


def encoded(headers: Iterable[tuple[str, str]]) -> Headers:
    """Headers as bytes."""
    return [(name.encode(), value.encode()) for name, value in headers]


async def completion_of(pieces: AsyncIterator[Piece]) -> Completion:
    """Read a stream to the completion that ends it."""
    *_, completion = [piece async for piece in pieces]
    assert isinstance(completion, Completion)
    return completion


class _NoReply(SteererError):
    """Upstream answered with an error or a redirect, which the client gets as it is."""


@dataclass(slots=True)
class _Call:
    request: Request
    skipped: str | None = None
    tentative: bool = False
    live: bool = False
    """Whether the turn hears the reply as it comes, and not in one piece."""
    status: int = 200
    headers: Headers | None = None
    relay: Relay | None = None


class Exchange(BaseBackend):
    """Runs a turn for one request. With `blocking`, it needs no event loop unless `fetch` does."""

    def __init__(
        self, wire: WireRequest, fetch: Fetch, sink: Sink, *, blocking: bool = False
    ) -> None:
        self._wire, self._fetch, self._sink, self._blocking = wire, fetch, sink, blocking
        self._calls: list[_Call] = []
        self._going_out: Relay | None = None

    async def run(self, turn: Turn, request: Request) -> Reply | None:
        """Answer the client, and return the reply if there was one. On an error, call `fail`."""
        steps = turn.steps(request, stream=self._wire.stream, skipped=self._wire.skipped)
        try:
            reply = await arun(self._watch(steps), self)
        except _NoReply as error:
            call = self._calls[-1]
            await send_whole(self._sink, call.status, self._headers(call), error.args[0])
            return None
        await self._conclude(reply)
        return reply

    async def fail(self, refusal: Refusal) -> None:
        """Tell the client of an error: by its status, or by an event if the stream has begun."""
        if self._going_out:
            await self._sink.write(self._going_out.error(refusal), last=True)
        else:
            await refuse(self._sink, refusal, anthropic=self._wire.path == "/messages")

    def _watch(self, steps: Steps[Reply]) -> Steps[Reply]:
        """Pass the turn's steps on to the driver, but keep its text and note its calls."""
        result: object = None
        while not isinstance(step := advance(steps, result), Done):
            if isinstance(step, str):
                result = None
                if (call := self._calls[-1]).live and call.relay:
                    call.relay.release(place(step)[0], step)
            elif isinstance(step, Work) and self._blocking:
                result = step.job()
            else:
                if isinstance(step, Open):
                    self._calls.append(_Call(step.request, step.skipped, step.tentative, True))
                elif isinstance(step, Ask):
                    self._calls.append(_Call(step.request, step.skipped))
                result = yield from delegate(step)
        return step.value

    def complete(self, request: Request) -> Completion:
        return wait(self.acomplete(request))

    async def acomplete(self, request: Request) -> Completion:
        return await completion_of(self.astream(request))

    async def astream(self, request: Request) -> AsyncGenerator[Piece, None]:
        if self._going_out:
            raise SteererError("the turn asked again after part of its reply was sent")
        call = self._calls[-1]
        async with self._fetch(request) as answer:
            call.status, call.skipped = answer.status, call.skipped or answer.skipped
            call.headers = [h for h in answer.headers if h[0] != b"content-length"]
            if not 200 <= answer.status < 300:
                raise _NoReply(await answer.read())
            kind = dict(answer.headers).get(b"content-type", b"")
            whole = b"json" in kind or b"html" in kind
            streamed = b"event-stream" in kind or (self._wire.stream and not whole)
            relay = call.relay = Relay(self._wire.reply(), streamed=streamed)
            if not streamed:
                for piece in relay.hear(await answer.read()):
                    yield piece
            else:
                await self._flush(call, relay)
                async with aclosing(_events(answer)) as reads:
                    async for events in reads:
                        try:
                            for event in events:
                                for piece in relay.hear(event):
                                    yield piece
                                if call.live:
                                    relay.settle()
                        except Refusal:
                            await self._flush(call, relay)
                            raise
                        await self._flush(call, relay)
                        if relay.over:
                            break
        if not (relay.complete or relay.failed):
            raise Refusal(502, "upstream_cut_off", "the upstream's stream ended before the reply")
        yield relay.completion(answer.skipped)

    async def _flush(self, call: _Call, relay: Relay) -> None:
        if not call.live or (call.tentative and not relay.spoken):
            return
        if self._going_out is None:
            self._going_out = relay
            await self._sink.start(call.status, self._headers(call))
        if ready := relay.take():
            await self._sink.write(ready)

    async def _conclude(self, reply: Reply) -> None:
        """Send the rest of the call that the turn chose: the last, unless `raw` names another."""
        call = next((c for c in self._calls if c.relay is reply.raw), self._calls[-1])
        assert call.relay
        if not call.live:
            call.relay.release_all(reply)
        rest = call.relay.end(reply)
        if self._going_out:
            await self._sink.write(rest, last=True)
        else:
            call.skipped = reply.skipped
            await send_whole(self._sink, call.status, self._headers(call, reply), rest)

    def _headers(self, call: _Call, reply: Reply | None = None) -> Headers:
        """Upstream's, and ours, which say what was applied or why nothing was."""
        parts = call.request.condition.parts.items()
        ours = {"condition" if kind == "tone" else kind: value for kind, value in parts}
        if call.skipped:
            ours = {"skipped": call.skipped}
        if reply and reply.blocked:
            ours["blocked"] = "true"
        if reply and reply.score is not None:
            ours["score"] = f"{reply.score:.3f}"
        named = ((f"x-steerer-{name}", quote(value, safe=" ")) for name, value in ours.items())
        return [*(call.headers or ()), *encoded(named)]


async def _events(answer: Answer) -> AsyncGenerator[list[bytes], None]:
    """The events that each read completes. The last may lack its blank line, if it is whole."""
    splitter = EventSplitter()
    async for chunk in answer.chunks:
        yield splitter.feed(chunk)
    data = data_of(rest := splitter.rest())
    if data == b"[DONE]" or isinstance(load(data), dict):
        yield [rest + b"\n\n"]
