"""One of our own backends, answering as a Chat Completions server would."""

from __future__ import annotations

import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from steerer.backend import Piece
from steerer.core import Steerer
from steerer.errors import InputError
from steerer.messages import read_conversation
from steerer.protocols import Request
from steerer.proxy.batcher import Batcher
from steerer.proxy.chat import ChatReply
from steerer.proxy.codec import Json, dump, field, write_event
from steerer.proxy.exchange import Answer, completion_of
from steerer.proxy.wire import WireRequest
from steerer.reply import Completion

T = TypeVar("T")

MAX_CHOICES = 16
MAX_STOPS = 16


class _Options(BaseModel):
    """What a client may set. A backend takes any option, and some of those can load code."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)

    max_tokens: Annotated[int, Field(ge=1)] | None = None
    max_completion_tokens: Annotated[int, Field(ge=1)] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    top_k: Annotated[int, Field(ge=0)] | None = None
    seed: int | None = None
    stop: str | Annotated[list[str], Field(max_length=MAX_STOPS)] | None = None
    # Many clients send the defaults below, which would only trouble a backend that lacks them.
    n: Annotated[int, Field(ge=1, le=MAX_CHOICES)] | None = 1
    frequency_penalty: float | None = 0
    presence_penalty: float | None = 0
    response_format: Json | None = {"type": "text"}
    tool_choice: str | Json | None = "auto"
    tools: list[Json] | None = []
    parallel_tool_calls: bool | None = True
    reasoning_effort: str | None = None


class Served:
    """Gives a backend's answers in the shape in which an upstream's would come."""

    def __init__(self, bot: Steerer) -> None:
        self._bot, backend = bot, bot.backend
        self._batcher = Batcher(backend) if backend.batch_size > 1 else None
        # A name tells clients of no folder and no address.
        model = backend.model or backend.name.partition(":")[0]
        self.name = Path(model).name if Path(model).exists() else model

    def models(self, path: str) -> bytes:
        """The list of models, or its one entry."""
        model = {"id": self.name, "object": "model", "created": 0, "owned_by": "steerer"}
        return dump({"object": "list", "data": [model]} if path == "/models" else model)

    @asynccontextmanager
    async def fetch(self, wire: WireRequest, request: Request) -> AsyncIterator[Answer]:
        """Call the backend. An error before the first text becomes the response's status."""
        if not isinstance(messages := wire.body.get("messages"), list):
            raise InputError("the body needs a list of messages")
        read_conversation(messages)
        request = replace(request, options=self._options(wire.body))
        live = wire.stream and self._bot.turn.live and request.options.get("n", 1) == 1
        identity = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time())}
        identity["model"] = self.name
        counted = bool(field(wire.body, "stream_options").get("include_usage"))
        kind = b"text/event-stream" if wire.stream else b"application/json"
        headers = [(b"content-type", kind), (b"cache-control", b"no-cache")]
        if live:
            async with aclosing(self._stream(request)) as pieces:
                started = _chain([await anext(pieces, "")], pieces)
                yield Answer(200, headers, _chunks(identity, started, counted))
            return
        end = await self._complete(request)
        if wire.stream:
            body = _chunks(identity, _chain([end.text, end]), counted)
        else:
            body = _chain([dump(_whole(identity, end))])
        yield Answer(200, headers, body, end.skipped)

    def _options(self, body: Json) -> Json:
        try:
            asked = _Options.model_validate(body).model_dump(
                exclude_defaults=True, exclude_none=True
            )
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{first['loc'][0]}: {first['msg']}") from None
        defaults = dict(self._bot.options)
        if "max_completion_tokens" in asked:
            defaults.pop("max_tokens", None)
        return defaults | asked

    def _stream(self, request: Request) -> AsyncGenerator[Piece, None]:
        if self._batcher:
            return self._batcher.answer(request, stream=True)
        return self._bot.backend.astream(request)

    async def _complete(self, request: Request) -> Completion:
        if self._batcher:
            return await completion_of(self._batcher.answer(request, stream=False))
        return await self._bot.backend.acomplete(request)


async def _chain(first: list[T], rest: AsyncIterator[T] | None = None) -> AsyncIterator[T]:
    for item in first:
        yield item
    if rest:
        async for item in rest:
            yield item


def _whole(identity: Json, end: Completion) -> Json:
    choices = [
        {"index": index, "message": _message(text, end, index), "finish_reason": _reason(end)}
        for index, text in enumerate((end.text, *end.alternatives))
    ]
    return identity | {"object": "chat.completion", "choices": choices} | _usage(end)


async def _chunks(
    identity: Json, pieces: AsyncIterator[Piece], counted: bool
) -> AsyncIterator[bytes]:
    identity = identity | {"object": "chat.completion.chunk"}

    def chunk(index: int, delta: Json, reason: str | None = None) -> bytes:
        choice = {"index": index, "delta": delta, "finish_reason": reason}
        return write_event(identity | {"choices": [choice]}, named=False)

    end = Completion("")
    yield chunk(0, {"role": "assistant", "content": ""})
    async for piece in pieces:
        if isinstance(piece, Completion):
            end = piece
        elif piece:
            yield chunk(0, {"content": piece})
    if end.tool_calls:
        yield chunk(0, {"tool_calls": [{**c, "index": n} for n, c in enumerate(end.tool_calls)]})
    for index, text in enumerate(end.alternatives, 1):
        yield chunk(index, _message(text, end, index))
    for index in range(1 + len(end.alternatives)):
        yield chunk(index, {}, _reason(end))
    if counted:
        yield write_event(identity | {"choices": []} | _usage(end), named=False)
    yield ChatReply.terminator


def _message(text: str, end: Completion, index: int) -> Json:
    if end.tool_calls and not index:
        return {"role": "assistant", "content": text or None, "tool_calls": list(end.tool_calls)}
    return {"role": "assistant", "content": text}


def _reason(end: Completion) -> str:
    return end.finish_reason or "stop"


def _usage(end: Completion) -> Json:
    if not end.usage:
        return {"usage": None}
    read, written = end.usage.input_tokens, end.usage.output_tokens
    counts = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return {"usage": counts}
