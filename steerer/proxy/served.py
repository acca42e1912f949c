"""One of our own backends, answering as a Chat Completions server would."""

import time
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from steerer.adapters.base import BaseBackend
from steerer.proxy.answer import Head, Item
from steerer.proxy.batcher import Batcher
from steerer.types.errors import InputError
from steerer.types.messages import read_conversation
from steerer.types.reply import Completion, Piece
from steerer.types.request import Request
from steerer.wire.base import WireRequest
from steerer.wire.codec import Json, dump, field, write_event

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

    def __init__(self, backend: BaseBackend, options: Json) -> None:
        self._backend, self._defaults = backend, options
        gathers = backend.batch_size > 1 and not backend.shares_passes
        self._complete = Batcher(backend).acomplete if gathers else backend.acomplete
        # A name tells clients of no folder and no address.
        model = backend.model or backend.name.partition(":")[0]
        self.name = Path(model).name if Path(model).exists() else model

    def models(self, path: str) -> bytes:
        """The list of models, or its one entry."""
        model = {"id": self.name, "object": "model", "created": 0, "owned_by": "steerer"}
        return dump({"object": "list", "data": [model]} if path == "/models" else model)

    async def fetch(self, wire: WireRequest, request: Request) -> AsyncGenerator[Item]:
        """Call the backend. An error before the first text becomes the response's status."""
        if not isinstance(messages := wire.body.get("messages"), list):
            raise InputError("the body needs a list of messages")
        read_conversation(messages)
        request = replace(request, options=self._options(wire.body) | wire.added_options(request))
        live = wire.stream and self._backend.streams and request.options.get("n", 1) == 1
        identity = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time())}
        identity["model"] = self.name
        counted = bool(field(wire.body, "stream_options").get("include_usage"))
        kind = b"text/event-stream" if wire.stream else b"application/json"
        headers = [(b"content-type", kind), (b"cache-control", b"no-cache")]
        if live:
            async with aclosing(self._backend.astream(request)) as pieces:
                first = await anext(pieces, "")
                yield Head(200, headers, first.skipped if isinstance(first, Completion) else None)
                chunks = _Chunks(identity)
                yield chunks.add(first)
                async for piece in pieces:
                    yield chunks.add(piece)
                yield chunks.end(counted)
            return
        end = await self._complete(request)
        yield Head(200, headers, end.skipped)
        if wire.stream:
            chunks = _Chunks(identity)
            yield chunks.add(end.text) + chunks.add(end) + chunks.end(counted)
        else:
            yield dump(_whole(identity, end))

    def _options(self, body: Json) -> Json:
        try:
            asked = _Options.model_validate(body).model_dump(
                exclude_defaults=True, exclude_none=True
            )
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{first['loc'][0]}: {first['msg']}") from None
        defaults = dict(self._defaults)
        if "max_completion_tokens" in asked:
            defaults.pop("max_tokens", None)
        return defaults | asked


def _whole(identity: Json, end: Completion) -> Json:
    choices = [
        {"index": index, "message": _message(text, end, index), "finish_reason": _reason(end)}
        for index, text in enumerate((end.text, *end.alternatives))
    ]
    return identity | {"object": "chat.completion", "choices": choices} | _usage(end)


class _Chunks:
    """Writes a stream's pieces as events."""

    def __init__(self, identity: Json) -> None:
        self._identity = identity | {"object": "chat.completion.chunk"}
        self._end = Completion("")
        self._unsent = self._chunk(0, {"role": "assistant", "content": ""})

    def add(self, piece: Piece) -> bytes:
        events, self._unsent = self._unsent, b""
        if isinstance(piece, Completion):
            self._end = piece
        elif piece:
            events += self._chunk(0, {"content": piece})
        return events

    def end(self, counted: bool) -> bytes:
        end, events = self._end, []
        if calls := [{**call, "index": n} for n, call in enumerate(end.tool_calls)]:
            events.append(self._chunk(0, {"tool_calls": calls}))
        events += [self._chunk(n, _message(t, end, n)) for n, t in enumerate(end.alternatives, 1)]
        events += [self._chunk(n, {}, _reason(end)) for n in range(1 + len(end.alternatives))]
        if counted:
            events.append(write_event(self._identity | {"choices": []} | _usage(end), named=False))
        return b"".join(events) + b"data: [DONE]\n\n"

    def _chunk(self, index: int, delta: Json, reason: str | None = None) -> bytes:
        choice = {"index": index, "delta": delta, "finish_reason": reason}
        return write_event(self._identity | {"choices": [choice]}, named=False)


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
