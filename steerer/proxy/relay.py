"""One reply on its way from the upstream to the client.

The turn hears the reply's text and releases what may be shown. An event waits here until its text
is released. It then leaves as the bytes that came, unless the turn released something else.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from steerer.proxy.codec import Json, data_of, dump, load, number, write_event
from steerer.proxy.errors import Refusal
from steerer.proxy.wire import Reading, Slot, WireReply
from steerer.reply import Completion, Reply, Usage
from steerer.steps import Delta

_A_MOMENT = 3  # deltas
_NO_JSON = "the upstream's reply is not a JSON object: it was cut short, or the base URL is wrong"


@dataclass(slots=True)
class _Event:
    raw: bytes
    data: Json | None
    waiting: int = 0
    """How many of its slots the turn has yet to release."""
    changed: bool = False
    ahead: tuple[tuple[int, str], ...] = ()
    """Released text, by choice, that goes out before the event."""


@dataclass(slots=True)
class _Choice:
    """Fits the text that the turn released for one choice into the slots that wait for it."""

    heard: list[str] = field(default_factory=list)
    waiting: deque[tuple[_Event, Slot]] = field(default_factory=deque)
    released: str = ""
    in_block: bool = False
    let_out: list[str] = field(default_factory=list)
    """All that was released."""

    def fit(self, final: bool) -> None:
        """Settle the slots that the released text decides; if `final`, all of them."""
        text, start, waiting = self.released, 0, self.waiting
        while waiting and text.startswith(own := waiting[0][1].text, start):
            if len(waiting) == 1 and start + len(own) < len(text):
                break  # more was released than was heard, and the last slot must take it
            start += len(own)
            waiting.popleft()[0].waiting -= 1
        self.released = text = text[start:]
        if not waiting or not (text or final):
            return
        event, slot = waiting[0]
        if final or not slot.text.startswith(text):
            self._rewrite()
            return
        # A sentence that ends inside a delta does not wait for the next sentence. But a delta is
        # not cut for white space that is held for a moment, in case a copy of the prompt follows.
        rest = slot.text[len(text) :]
        if slot.divisible and text.strip() and (rest.strip() or len(waiting) > _A_MOMENT):
            slot.holder[slot.key], self.released = rest, ""
            event.ahead, event.changed = (*event.ahead, (slot.choice, text)), True

    def _rewrite(self) -> None:
        """The last slots keep their text if it stands. The first takes the rest."""
        text, waiting = self.released, self.waiting
        end = len(text)
        while len(waiting) > 1 and text.endswith(own := waiting[-1][1].text, 0, end):
            end -= len(own)
            waiting.pop()[0].waiting -= 1
        for position, (event, slot) in enumerate(waiting):
            slot.rewrite("" if position else text[:end])
            event.waiting -= 1
            event.changed = True
        waiting.clear()
        self.released = ""


class Relay:
    """A reply in one format: a stream of events, or a whole body that counts as one event."""

    def __init__(self, wire: WireReply, *, streamed: bool) -> None:
        self.wire, self.streamed = wire, streamed
        self.over = False
        """Whether upstream has sent its last event."""
        self.failed = False
        """Whether upstream has reported an error of its own."""
        self.spoken = False
        """Whether the turn has released any text."""
        self._events: deque[_Event] = deque()
        self._ending = 0  # how many of the last events end the reply, and so wait for the verdict
        self._choices: defaultdict[int, _Choice] = defaultdict(_Choice, {0: _Choice()})
        self._closing: list[int] = []
        self._reasons: dict[int, str | None] = {}
        self._tool_calls: list[Json] = []
        self._usage: list[tuple[_Event, Json]] = []

    @property
    def complete(self) -> bool:
        """Whether the reply has come to its end, as opposed to being cut off."""
        return self.over or (bool(self._reasons) and all(self._reasons.values()))

    def hear(self, raw: bytes) -> list[str]:
        """Take the next event, and return its text for the turn."""
        event, reading = self._read(raw)
        self._events.append(event)
        self._tool_calls += reading.tool_calls
        if reading.usage:
            self._usage.append((event, reading.usage))
        for index, reason in reading.finishes.items():
            self._reasons[index] = reason or self._reasons.get(index)
        self.over |= reading.last
        self._ending = self._ending + 1 if self.complete else 0

        pieces: list[str] = []
        for slot in reading.slots:
            choice = self._choices[slot.choice]
            choice.heard.append(slot.text)
            choice.waiting.append((event, slot))
            choice.in_block = True
            event.waiting += 1
            pieces.append(Delta(slot.text, slot.choice) if slot.choice else slot.text)
        for index in reading.closes:
            if (choice := self._choices[index]).in_block:
                choice.in_block = False
                self._closing.append(index)
                pieces.append(Delta("", index, ends=True))
        return pieces

    def _read(self, raw: bytes) -> tuple[_Event, Reading]:
        payload = data_of(raw) if self.streamed else raw
        data = load(payload)
        if not isinstance(data, dict):
            if not self.streamed:  # no guard could read it, and an SDK would take it for a reply
                raise Refusal(502, "upstream_malformed", _NO_JSON)
            if not (last := payload == b"[DONE]") and payload:
                raise Refusal(502, "upstream_malformed", "the upstream sent an event without JSON")
            return _Event(raw, None), Reading(last=last)
        if not self.streamed:
            self.over = True
            return _Event(raw, data), self.wire.read_whole(data)
        if data.get("error") or data.get("type") == "error":
            self.failed = True
            return _Event(raw, data), Reading(closes=list(self._choices))
        return _Event(raw, data), self.wire.read_event(data)

    def completion(self, skipped: str | None) -> Completion:
        """The reply as upstream gave it."""
        text, *others = ("".join(choice.heard) for _, choice in sorted(self._choices.items()))
        calls, usage = tuple(self._tool_calls), self._counted()
        return Completion(text, self._reasons.get(0), usage, calls, tuple(others), skipped, self)

    def _counted(self) -> Usage | None:
        keys = self.wire.usage_keys
        counts = (max(number(usage.get(key)) for _, usage in self._usage) for key in keys)
        return Usage(*counts) if self._usage else None

    def release(self, choice: int, text: str) -> None:
        """Take text that the turn lets through."""
        self._choices[choice].released += text
        self._choices[choice].let_out.append(text)
        self.spoken = True

    def release_all(self, reply: Reply) -> None:
        """Take the text of a turn that heard the reply in one piece."""
        for index, text in zip(
            sorted(self._choices), (reply.text, *reply.alternatives), strict=False
        ):
            self.release(index, text)

    def settle(self) -> None:
        """The turn has dealt with the newest event: fit what it released into those that wait."""
        for index, choice in self._choices.items():
            closing = index in self._closing
            if choice.released or closing:
                choice.fit(closing)
            if closing and choice.released:
                self._events[-1].ahead += ((index, choice.released),)
                choice.released = ""
        self._closing.clear()

    def take(self) -> bytes:
        """The events that may go out now."""
        out, events = [], self._events
        while events:
            event = events[0]
            if event.ahead:
                out += [self._write(self.wire.say(*text)) for text in event.ahead]
                event.ahead = ()
            if event.waiting or len(events) <= self._ending:
                break
            out.append(self._pass(events.popleft()))
        return b"".join(out)

    def end(self, reply: Reply) -> bytes:
        """All that has not gone out, now that the turn has its verdict."""
        self._recount(reply.usage)
        filtered = self._filtered() if reply.blocked else []
        for choice in self._choices.values():
            choice.fit(final=True)
        if not self.streamed:
            (event,) = self._events
            assert event.data is not None
            if filtered:
                self.wire.mark_filtered(event.data, filtered)
            changed = self.wire.patch_whole(event.data) or event.changed or filtered
            return dump(event.data) if changed else event.raw

        out = [self.take()]
        unsaid = [(index, c.released) for index, c in self._choices.items() if c.released]
        out += [self._write(self.wire.say(*text)) for text in unsaid]
        abandoned = not (self.complete or self.failed)
        if unsaid or abandoned:
            out.append(self._write(self.wire.close()))
        if abandoned:
            self._events += [_Event(b"", data, changed=True) for data in self.wire.finish()]
        for event in self._events:
            if filtered and event.data:
                self.wire.mark_filtered(event.data, filtered)
                event.changed = True
            out.append(self._pass(event))
        return b"".join(out) + (self.wire.terminator if abandoned else b"")

    def error(self, refusal: Refusal) -> bytes:
        """The event that breaks a stream off, unless upstream has sent its own."""
        return b"" if self.failed else self._write([self.wire.error(refusal)])

    def _filtered(self) -> list[int]:
        """The choices whose text was replaced; failing that, all."""
        replaced = [
            index
            for index, choice in self._choices.items()
            if not "".join(choice.let_out).endswith("".join(choice.heard))
        ]
        return replaced or [*self._choices, *self._reasons]

    def _recount(self, total: Usage | None) -> None:
        """Where the turn made several calls, report what they spent together."""
        if total and self._usage and total != self._counted():
            event, usage = self._usage[-1]
            counts = (total.input_tokens, total.output_tokens)
            usage.update(zip(self.wire.usage_keys, counts, strict=True))
            if "total_tokens" in usage:
                usage["total_tokens"] = sum(counts)
            event.changed = True

    def _pass(self, event: _Event) -> bytes:
        if event.data is not None and (self.wire.patch_event(event.data) or event.changed):
            return write_event(event.data, self.wire.named_events, event.raw)
        return event.raw

    def _write(self, events: Iterable[Json]) -> bytes:
        return b"".join([self._pass(_Event(b"", data, changed=True)) for data in events])
