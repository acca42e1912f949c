"""OpenAI's Chat Completions."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from steerer.protocols import Request
from steerer.proxy.codec import Json, field, number, objects
from steerer.proxy.errors import Refusal
from steerer.proxy.wire import Reading, Slot, WireReply, WireRequest

_IDENTITY = ("id", "object", "created", "model")


class ChatRequest(WireRequest):
    """Its messages are already in the turn's shape."""

    path = "/chat/completions"

    def reply(self) -> ChatReply:
        return ChatReply()

    def _conversation(self) -> Any:
        return self.body.get("messages")

    def _changes(self, request: Request) -> Json:
        return {"messages": request.messages}


class ChatReply(WireReply):
    """Text is in each choice's `message` or `delta`."""

    named_events = False
    usage_keys = ("prompt_tokens", "completion_tokens")
    terminator = b"data: [DONE]\n\n"

    def __init__(self) -> None:
        self._like: Json = {}
        self._finished: dict[int, bool] = {}

    def read_whole(self, data: Json) -> Reading:
        return _read(data, "message")

    def read_event(self, data: Json) -> Reading:
        if data.get("choices"):
            self._like = data
        return _read(data, "delta")

    def patch_event(self, data: Json) -> bool:
        for index, choice in _choices(data):
            self._finished[index] = bool(self._finished.get(index) or choice.get("finish_reason"))
        return False

    def say(self, choice: int, text: str) -> list[Json]:
        return [self._chunk(choice, {"content": text}, None)]

    def finish(self) -> list[Json]:
        return [
            self._chunk(index, {}, "stop") for index, over in self._finished.items() if not over
        ]

    def mark_filtered(self, data: Json, choices: Container[int]) -> None:
        for index, choice in _choices(data):
            if index in choices and (choice.get("finish_reason") or "message" in choice):
                choice["finish_reason"] = "content_filter"

    def error(self, refusal: Refusal) -> Json:
        return refusal.body(anthropic=False)

    def _chunk(self, index: int, delta: Json, reason: str | None) -> Json:
        identity = {key: self._like[key] for key in _IDENTITY if key in self._like}
        return identity | {"choices": [{"index": index, "delta": delta, "finish_reason": reason}]}


def _choices(data: Json) -> list[tuple[int, Json]]:
    choices = enumerate(objects(data.get("choices")))
    return [(number(choice.get("index", position)), choice) for position, choice in choices]


def _read(data: Json, key: str) -> Reading:
    reading = Reading(usage=field(data, "usage"))
    for index, choice in _choices(data):
        message = field(choice, key)
        reading.add(Slot(index, message, "content", divisible=True, scored=choice))
        for part in objects(message.get("content")):  # some servers answer in parts
            reading.add(Slot(index, part, "text", scored=choice))
        calls = objects(message.get("tool_calls") or [message.get("function_call")])
        reading.tool_calls += calls
        reading.finishes[index] = choice.get("finish_reason")
        if calls or choice.get("finish_reason"):
            reading.closes.append(index)
    return reading
