"""OpenAI's Responses."""

from collections import defaultdict
from collections.abc import Container, Mapping
from typing import Any

from steerer.types.messages import newest_turn
from steerer.types.reply import Skip
from steerer.types.request import Request
from steerer.wire.base import (
    History,
    Reading,
    Slot,
    WireReply,
    WireRequest,
    system_message,
    with_system,
)
from steerer.wire.citations import citations
from steerer.wire.codec import Json, field, number, objects
from steerer.wire.errors import Refusal

Place = tuple[int, int]
"""An output item's index, and a part's index within it."""

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_ARGUMENTS = "response.function_call_arguments"
_ACTIONS = ("_call", "_approval_request")


class ResponsesRequest(WireRequest):
    """The server may store `input`, so the prompt goes in `instructions`, which lasts one turn."""

    path = "/responses"
    system_only = True

    @property
    def options(self) -> Mapping[str, Any]:
        return self.body | {"response_format": field(self.body, "text").get("format")}

    @property
    def repeatable(self) -> bool:
        return not (self.body.get("conversation") or self.body.get("background"))

    @property
    def history(self) -> History:
        named = field(self.body, "conversation").get("id") or self.body.get("conversation")
        follows = named or self.body.get("previous_response_id")
        items = objects(self.body.get("input"))
        results = any(str(item.get("type")).endswith(("_output", "_response")) for item in items)
        spoke = newest_turn(self.conversation) is not None
        return History(str(follows) if follows else None, bool(named), spoke and not results)

    def reply(self) -> ResponsesReply:
        return ResponsesReply(self.body.get("instructions"))

    def _conversation(self) -> Any:
        items, instructions = self.body.get("input") or [], self.body.get("instructions") or ""
        if isinstance(items, str):
            items = [{"role": "user", "content": items}]
        if not (isinstance(items, list) and isinstance(instructions, str)):
            return None
        turns = [item if _is_said(item) else {"role": "tool"} for item in items]
        return system_message(instructions) + turns

    def _reason_to_skip(self) -> str | None:
        # Instructions from us could take the place of a stored prompt's own.
        stored = self.body.get("prompt") and not self.body.get("instructions")
        return Skip.STORED_PROMPT if stored else None

    def _changes(self, request: Request) -> Json:
        instructions, items, changes = self.body.get("instructions"), self.body.get("input"), {}
        if request.prompt.system:
            changes["instructions"] = with_system(instructions, request.prompt)
        if isinstance(items, list):
            turns = zip(request.conversation[bool(instructions) :], items, strict=True)
            changes["input"] = [turn if _is_said(item) else item for turn, item in turns]
        return changes


def _is_said(item: object) -> bool:
    return isinstance(item, dict) and "role" in item


class ResponsesReply(WireReply):
    """A stream repeats each part's text four times after its deltas. All five must agree."""

    def __init__(self, instructions: object) -> None:
        self._instructions = instructions
        self._heard: set[Place] = set()
        self._answers: set[int] = set()
        """The output items that are typed answers."""
        # The rest follows what has gone out.
        self._said: defaultdict[Place, list[str]] = defaultdict(list)
        self._sequence = -1

    def read_whole(self, data: Json) -> Reading:
        return self.read_event({"type": "response.completed", "response": data})

    def read_event(self, data: Json) -> Reading:
        reading, kind = Reading(), data.get("type")
        if self._is_answer(field(data, "item")):
            self._answers.add(_place(data)[0])
        if self._is_delta(data):
            self._heard.add(_place(data))
            divisible = kind == "response.output_text.delta"
            reading.add(Slot(0, data, "delta", divisible, place=_place(data)))
            return reading
        reading.busy = "reasoning" in f"{kind} {field(data, 'item').get('type')}"
        reading.citations = [(0, one) for one in citations(_place(data), [data.get("annotation")])]
        for place, part, key in self._copies(data):
            reading.closes = [0]
            reading.citations += [(0, one) for one in citations(place, part.get("annotations"))]
            if place not in self._heard:  # text that came with no deltas
                self._heard.add(place)
                reading.add(Slot(0, part, key, place=place))
        if kind in _ENDINGS:
            response = field(data, "response")
            self.id, items = str(response.get("id")), objects(response.get("output"))
            calls = (item for item in items if str(item.get("type")).endswith(_ACTIONS))
            reading.tool_calls = [(0, call) for call in calls if not self._is_answer(call)]
            reading.finishes = {0: _reason(response, bool(reading.tool_calls))}
            reading.usage, reading.last = field(response, "usage"), True
        return reading

    def patch_whole(self, data: Json) -> bool:
        changed: bool = data.get("instructions", self._instructions) != self._instructions
        if changed:
            data["instructions"] = self._instructions
        return changed

    def patch_event(self, data: Json) -> bool:
        changed = self._renumber(data)
        if self._is_delta(data):
            self._said[_place(data)].append(str(data.get("delta") or ""))
            return changed
        if response := field(data, "response"):
            changed |= self.patch_whole(response)
        for place, part, key in self._copies(data):
            text = "".join(self._said.setdefault(place, [part[key]]))
            if text != part[key]:
                Slot(0, part, key).rewrite(text)
                changed = True
        return changed

    def _is_answer(self, item: Json) -> bool:
        return item.get("type") == "function_call" and str(item.get("name")) in self.answer_tools

    def _is_delta(self, data: Json) -> bool:
        if data.get("type") == f"{_ARGUMENTS}.delta":
            return _place(data)[0] in self._answers
        return data.get("type") == "response.output_text.delta"

    def _copies(self, data: Json) -> list[tuple[Place, Json, str]]:
        """The objects in an event that hold a whole text, each with its key there."""
        kind, place = data.get("type"), _place(data)
        found: list[tuple[Place, Json, str]] = []
        items: dict[int, Json] = {}
        if kind == "response.output_text.done":
            found = [(place, data, "text")]
        elif kind == f"{_ARGUMENTS}.done" and place[0] in self._answers:
            found = [(place, data, "arguments")]
        elif kind == "response.content_part.done" and _is_text(field(data, "part")):
            found = [(place, field(data, "part"), "text")]
        elif kind == "response.output_item.done":
            items = {place[0]: field(data, "item")}
        elif kind in _ENDINGS:
            items = dict(enumerate(objects(field(data, "response").get("output"))))
        for index, item in items.items():
            parts = enumerate(objects(item.get("content")))
            found += [((index, n), part, "text") for n, part in parts if _is_text(part)]
            if self._is_answer(item):
                found.append(((index, 0), item, "arguments"))
        return [(place, part, key) for place, part, key in found if isinstance(part.get(key), str)]

    def _renumber(self, data: Json) -> bool:
        """Keep the numbers rising past the events that we put in."""
        if "sequence_number" not in data:
            return False
        own = data["sequence_number"]
        data["sequence_number"] = self._sequence = max(number(own), self._sequence + 1)
        return bool(own != self._sequence)

    def say(self, like: Json, choice: int, text: str) -> Json:
        return like | {"delta": text, "logprobs": []}

    def mark_filtered(self, data: Json, choices: Container[int]) -> None:
        # A stream still ends with `response.completed`: the SDK's helper raises on any other end.
        if "output" in (response := field(data, "response") or data):
            response |= {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}

    def error(self, refusal: Refusal) -> Json:
        # The protocol has these fields at the top, but the SDK raises only if it finds `error`.
        body = refusal.body(anthropic=False)
        return {**body["error"], **body, "type": "error", "sequence_number": 0}


def _place(data: Json) -> Place:
    return number(data.get("output_index")), number(data.get("content_index"))


def _is_text(part: Json) -> bool:
    return part.get("type") == "output_text"


def _reason(response: Json, calls_tools: bool) -> str:
    cut = field(response, "incomplete_details").get("reason")
    if cut:
        return "content_filter" if cut == "content_filter" else "length"
    return "tool_calls" if calls_tools else "stop"
