"""Gathers a reply's events into the completion that they add up to."""

from collections import defaultdict

from steerer.types.reply import Completion, Usage
from steerer.wire.base import Reading, WireReply
from steerer.wire.codec import Json, field, number


class Assembler:
    """Takes the readings of one reply, in any format."""

    def __init__(self, wire: WireReply) -> None:
        self._wire = wire
        self.reasons: dict[int, str | None] = {}
        self.usage: Usage | None = None
        self.tool_calls: defaultdict[int, dict[object, Json]] = defaultdict(dict)
        """By choice."""
        self._texts: defaultdict[int, list[str]] = defaultdict(list, {0: []})

    def add(self, reading: Reading) -> None:
        """Take the next event's reading."""
        for slot in reading.slots:
            self._texts[slot.choice].append(slot.text)
        for choice, call in reading.tool_calls:
            self._add_call(self.tool_calls[choice], call)
        for choice, reason in reading.finishes.items():
            self.reasons[choice] = reason or self.reasons.get(choice)
        if reading.usage:  # an event may count only one of the two
            read, written = (number(reading.usage.get(key)) for key in self._wire.usage_keys)
            known = self.usage or Usage()
            self.usage = Usage(max(read, known.input_tokens), max(written, known.output_tokens))

    @staticmethod
    def _add_call(calls: dict[object, Json], call: Json) -> None:
        """A call with an index is a fragment of the one with the same index."""
        if not isinstance(index := call.get("index"), int):
            calls[object()] = call
            return
        if call.get("id") and calls.get(index, call).get("id") not in (None, call["id"]):
            earlier = {object() if key == index else key: one for key, one in calls.items()}
            calls.clear()  # a server that gives every call the same index
            calls |= earlier
        empty = {key: value for key, value in call.items() if key != "index"}
        empty |= {"type": "function", "function": {"name": "", "arguments": ""}}
        function = calls.setdefault(index, empty)["function"]
        for key in function:
            function[key] += str(field(call, "function").get(key) or "")

    @property
    def choices(self) -> list[int]:
        """The indexes of the reply's choices."""
        return sorted({*self._texts, *self.reasons})

    def completion(self, raw: object = None) -> Completion:
        """The reply so far."""
        text, *others = ("".join(self._texts[choice]) for choice in self.choices)
        calls = tuple(self.tool_calls.get(0, {}).values())
        return Completion(text, self.reasons.get(0), self.usage, calls, tuple(others), raw=raw)
