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
        self._answers: dict[tuple[int, int], bool] = {}
        """By choice and index: whether a tool call carries the answer."""

    def read_whole(self, data: Json) -> Reading:
        return self._read(data, "message")

    def read_event(self, data: Json) -> Reading:
        return self._read(data, "delta")

    def _read(self, data: Json, key: str) -> Reading:
        reading = Reading(usage=field(data, "usage"))
        for index, choice in _choices(data):
            message, acts = field(choice, key), False
            reading.add(Slot(index, message, "content", divisible=True, scored=choice))
            if self._refusals:
                reading.add(Slot(index, message, "refusal"))
            for part in objects(message.get("content")):  # some servers answer in parts
                reading.add(Slot(index, part, "text", scored=choice))
            reading.citations += [(index, c) for c in citations(None, message.get("annotations"))]
            reading.busy |= any(map(message.get, _THOUGHT_FIELDS))
            for call in objects(message.get("tool_calls") or [message.get("function_call")]):
                if self._is_answer(index, call):
                    reading.add(Slot(index, field(call, "function"), "arguments", scored=choice))
                else:
                    reading.tool_calls.append((index, call))
                    acts = True
            reading.finishes[index] = choice.get("finish_reason")
            if acts or choice.get("finish_reason"):
                reading.closes.append(index)
        return reading

    def _is_answer(self, choice: int, call: Json) -> bool:
        """Only a call's first fragment has its name."""
        place = choice, number(call.get("index"))
        if name := field(call, "function").get("name"):
            self._answers[place] = str(name) in self.answer_tools
        return self._answers.get(place, False)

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
