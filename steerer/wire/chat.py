"""OpenAI's Chat Completions."""

from collections.abc import Container
from typing import Any

from steerer.types.request import Request
from steerer.wire.base import Reading, Slot, WireReply, WireRequest
from steerer.wire.citations import citations
from steerer.wire.codec import Json, field, number, objects
from steerer.wire.errors import Refusal

_IDENTITY = ("id", "object", "created", "model")
_THOUGHT_FIELDS = ("reasoning", "reasoning_content", "reasoning_details")


class ChatRequest(WireRequest):
    """Its messages are already in the turn's shape."""

    path = "/chat/completions"
    prefill = True

    def reply(self) -> ChatReply:
        return ChatReply()

    def _conversation(self) -> Any:
        return self.body.get("messages")

    def _changes(self, request: Request) -> Json:
        return {**self.added_options(request), "messages": request.messages}


class ChatReply(WireReply):
    """Text is in each choice's `message` or `delta`. With `refusals`, a refusal is text too."""

    named_events = False
    usage_keys = ("prompt_tokens", "completion_tokens")

    def __init__(self, *, refusals: bool = False) -> None:
        self._refusals = refusals

    def read_whole(self, data: Json) -> Reading:
        return _read(data, "message", self._refusals)

    def read_event(self, data: Json) -> Reading:
        return _read(data, "delta", self._refusals)

    def say(self, like: Json, choice: int, text: str) -> Json:
        delta = {"index": choice, "delta": {"content": text}, "finish_reason": None}
        return {key: like[key] for key in _IDENTITY if key in like} | {"choices": [delta]}

    def mark_filtered(self, data: Json, choices: Container[int]) -> None:
        for index, choice in _choices(data):
            if index in choices and (choice.get("finish_reason") or "message" in choice):
                choice["finish_reason"] = "content_filter"

    def error(self, refusal: Refusal) -> Json:
        return refusal.body(anthropic=False)


def _choices(data: Json) -> list[tuple[int, Json]]:
    choices = enumerate(objects(data.get("choices")))
    return [(number(choice.get("index", position)), choice) for position, choice in choices]


def _read(data: Json, key: str, refusals: bool) -> Reading:
    reading = Reading(usage=field(data, "usage"))
    for index, choice in _choices(data):
        message = field(choice, key)
        reading.add(Slot(index, message, "content", divisible=True, scored=choice))
        if refusals:
            reading.add(Slot(index, message, "refusal"))
        for part in objects(message.get("content")):  # some servers answer in parts
            reading.add(Slot(index, part, "text", scored=choice))
        reading.citations += [(index, one) for one in citations(None, message.get("annotations"))]
        reading.busy |= any(map(message.get, _THOUGHT_FIELDS))
        calls = objects(message.get("tool_calls") or [message.get("function_call")])
        reading.tool_calls += [(index, call) for call in calls]
        reading.finishes[index] = choice.get("finish_reason")
        if calls or choice.get("finish_reason"):
            reading.closes.append(index)
    return reading
