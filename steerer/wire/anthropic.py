"""Anthropic's Messages."""

import json
from collections.abc import Container, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any

from steerer.types.messages import THOUGHT_PARTS, Message, has_thoughts, newest_turn, with_prompt
from steerer.types.request import Request
from steerer.wire.base import Reading, Slot, WireReply, WireRequest, system_message, with_system
from steerer.wire.codec import Json, dump, field, number, objects
from steerer.wire.errors import Refusal

_REASONS = {"max_tokens": "length", "tool_use": "tool_calls", "refusal": "content_filter"}


class AnthropicRequest(WireRequest):
    """The system text is a field, and a tool's results come back as a user's message."""

    path = "/messages"

    @property
    def options(self) -> Mapping[str, Any]:
        shape = field(self.body, "output_config").get("format") or self.body.get("output_format")
        return self.body | {"response_format": shape}

    @property
    def repeatable(self) -> bool:
        """Only the first prompt can be found again, for the call that follows a signed thought."""
        thinks = field(self.body, "thinking").get("type", "disabled") != "disabled"
        return not (thinks and self.body.get("tools"))

    def reply(self) -> AnthropicReply:
        return AnthropicReply()

    def _conversation(self) -> Any:
        messages = self.body.get("messages")
        if not isinstance(messages, list):
            return None
        turns, thought = [], False
        for message in messages:
            turn = _without_results(message)
            if turn is not message and thought:  # a note beside the results changes no prompt
                turn["role"] = "tool"
            elif isinstance(turn, dict):
                kinds = [block.get("type") for block in objects(turn.get("content"))]
                thought = turn.get("role") != "user" and (
                    thought or any(kind in THOUGHT_PARTS for kind in kinds)
                )
            turns.append(turn)
        return system_message(self.body.get("system")) + turns

    def _replayable(self, body: Json) -> Json:
        """Thoughts of finished turns are left out: each is bound to a prompt that is gone."""
        newest = (newest_turn(self.conversation) or 0) - bool(self.body.get("system"))
        earlier = body["messages"][: max(newest, 0)]
        if not any(map(has_thoughts, earlier)):
            return body
        kept = [message for message in map(_without_thoughts, earlier) if message.get("content")]
        return body | {"messages": kept + body["messages"][len(earlier) :]}

    def _changes(self, request: Request) -> Json:
        system, prompt = self.body.get("system"), request.prompt
        turns = with_prompt(request.conversation[bool(system) :], replace(prompt, system=""))
        changes: Json = {
            "messages": list(map(_with_results, turns, self.body["messages"], strict=False))
        }
        return changes | ({"system": with_system(system, prompt)} if prompt.system else {})


def _without_thoughts(message: Json) -> Json:
    if not has_thoughts(message):
        return message
    blocks = [block for block in message["content"] if block.get("type") not in THOUGHT_PARTS]
    return message | {"content": blocks}


def _results(message: object) -> list[Json]:
    content = message.get("content") if isinstance(message, dict) else None
    return list(takewhile(lambda block: block.get("type") == "tool_result", objects(content)))


def _without_results(message: Any) -> Any:
    """What the user said. Results stay out of the prompt's way, since they must come first."""
    if not (results := _results(message)):
        return message
    said = message["content"][len(results) :]
    return {**message, "role": "user" if said else "tool", "content": said}


def _with_results(message: Message, original: Json) -> Message:
    results = _results(original)
    return {**original, "content": [*results, *message["content"]]} if results else message


class AnthropicReply(WireReply):
    """Text is in numbered blocks, each of which a stream opens and closes."""

    def __init__(self) -> None:
        self._omitted: set[int] = set()
        self._answering = False
        """Whether the open block is a typed answer."""

    def read_whole(self, data: Json) -> Reading:
        reading = Reading(finishes={0: _reason(data)}, usage=field(data, "usage"))
        for block in objects(data.get("content")):
            if self._is_answer(block):  # it is JSON text until `patch_whole`
                block["input"] = dump(block.get("input")).decode()
                reading.add(Slot(0, block, "input"))
            else:
                _read_block(block, reading)
        return reading

    def patch_whole(self, data: Json) -> bool:
        for block in filter(self._is_answer, objects(data.get("content"))):
            block["input"] = json.loads(block["input"])
        return False

    def _is_answer(self, block: Json) -> bool:
        return block.get("type") == "tool_use" and str(block.get("name")) in self.answer_tools

    def read_event(self, data: Json) -> Reading:
        reading, delta = Reading(), field(data, "delta")
        reading.busy = data.get("type") == "ping" or delta.get("type") == "thinking_delta"
        match data.get("type"):
            case "content_block_delta" if delta.get("type") == "text_delta":
                reading.add(Slot(0, delta, "text", divisible=True))
            case "content_block_delta" if self._answering:
                reading.add(Slot(0, delta, "partial_json"))
            case "content_block_start":
                self._answering = self._is_answer(block := field(data, "content_block"))
                if not self._answering:
                    _read_block(block, reading)
            case "content_block_stop":
                reading.closes = [0]
            case "message_start":
                reading.usage = field(data.get("message"), "usage")
            case "message_delta":
                reading.finishes, reading.usage = {0: _reason(delta)}, field(data, "usage")
            case "message_stop":
                reading.last = True
        return reading

    def omits(self, data: Json) -> bool:
        if field(data, "content_block").get("type") == "text":
            self._omitted.add(number(data.get("index")))
        return "index" in data and number(data["index"]) in self._omitted

    def patch_event(self, data: Json) -> bool:
        if renumbered := bool(self._omitted and "index" in data):
            data["index"] = number(data["index"]) - len(self._omitted)
        return renumbered

    def say(self, like: Json, choice: int, text: str) -> Json:
        return like | {"delta": {"type": "text_delta", "text": text}}

    def mark_filtered(self, data: Json, choices: Container[int]) -> None:
        if "stop_reason" in (holder := field(data, "delta") or data):
            holder |= {"stop_reason": "refusal", "stop_sequence": None}
        if blocks := objects(data.get("content")):  # the API refuses an empty one on the next turn
            data["content"] = [block for block in blocks if block.get("text") != ""]

    def error(self, refusal: Refusal) -> Json:
        return refusal.body(anthropic=True)


def _reason(holder: Json) -> str | None:
    return _REASONS.get(str(holder["stop_reason"]), "stop") if holder.get("stop_reason") else None


def _read_block(block: Json, reading: Reading) -> None:
    if block.get("type") == "text":
        reading.add(Slot(0, block, "text"))
    elif block.get("type") in THOUGHT_PARTS:
        reading.busy = True
    elif str(block.get("type")).endswith("tool_use"):
        reading.tool_calls.append((0, block))
