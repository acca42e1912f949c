"""One reply on its way from the upstream to the client.

The turn hears the reply's text and releases its edits. An event waits here until they cover its
text. It then leaves as the bytes that came, unless an edit changed it.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from steerer.turn.filters.chain import INSERTED, Edit, Op, shown
from steerer.turn.steps import Delta
from steerer.types.reply import Completion, Usage
from steerer.wire.assembler import Assembler
from steerer.wire.base import Reading, Slot, WireReply
from steerer.wire.citations import Citation, Shifts
from steerer.wire.codec import Json, data_of, dump, load, write_event
from steerer.wire.errors import Refusal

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
    citations: Sequence[tuple[int, Citation]] = ()
    holds_fallback: bool = False


@dataclass(slots=True)
class _Choice:
    """Applies the turn's edits of one choice to the slots that wait for them."""

    waiting: deque[tuple[_Event, Slot]] = field(default_factory=deque)
    covered: int = 0
    """How much of the first slot's text is edited already."""
    released: str = ""
    """What takes the place of that much."""
    in_block: bool = False
    blocked: bool = False
    newest: Slot | None = None
    shifts: defaultdict[Hashable, Shifts] = field(default_factory=lambda: defaultdict(Shifts))
    inserted: int = 0
    """How much was inserted since the last of the bot's text."""

    def apply(self, edit: Edit) -> None:
        if edit.op is Op.FALLBACK:
            self.blocked = self.waiting[0][0].holds_fallback = True
        if edit.op in INSERTED:
            self.released += edit.text
            self.inserted += len(edit.text)
            return
        left = len(edit.text)
        while left:
            event, slot = self.waiting[0]
            part = slot.text[self.covered : self.covered + left]
            left, self.covered = left - len(part), self.covered + len(part)
            kept = "" if edit.op is Op.DROP else part
            self.shifts[slot.place].edit(
                inserted=self.inserted, dropped=len(part) - len(kept), kept=len(kept)
            )
            self.released, self.inserted = self.released + kept, 0
            if self.covered == len(slot.text):
                if self.released != slot.text:
                    slot.rewrite(self.released)
                    event.changed = True
                event.waiting -= 1
                self.waiting.popleft()
                self.covered, self.released = 0, ""

    def divide(self) -> None:
        """Send a sentence that ends inside a delta ahead, so that it need not wait for the next."""
        event, slot = self.waiting[0]
        rest = slot.text[self.covered :]
        # No delta is cut for white space that is held a moment, in case the prompt follows.
        if slot.divisible and (rest.strip() or len(self.waiting) > _A_MOMENT):
            slot.rewrite(rest)
            event.ahead, event.changed = (*event.ahead, (slot.choice, self.released)), True
            self.covered, self.released = 0, ""


class Relay:
    """A reply in one format: a stream of events, or a whole body that counts as one event."""

    def __init__(self, wire: WireReply, *, streamed: bool, skipped: str | None) -> None:
        self.wire, self.streamed, self._skipped = wire, streamed, skipped
        self.over = False
        """Whether upstream has sent its last event."""
        self.failed = False
        """Whether upstream has reported an error of its own."""
        self.spoken = False
        """Whether the turn has released any text."""
        self.busy = False
        """Whether upstream has shown that it is thinking, or has kept the connection alive."""
        self._silenced = False
        self._events: deque[_Event] = deque()
        self._ending = 0  # how many of the last events end the reply, and so wait for the verdict
        self._choices: defaultdict[int, _Choice] = defaultdict(_Choice)
        self._whole = Assembler(wire)
        self._usage: tuple[_Event, Json] | None = None

    @property
    def complete(self) -> bool:
        """Whether the reply has come to its end, as opposed to being cut off."""
        reasons = self._whole.reasons
        return self.over or (bool(reasons) and all(reasons.values()))

    @property
    def indexes(self) -> list[int]:
        """Upstream's index for each choice of `completion`."""
        return self._whole.choices

    def hear(self, raw: bytes) -> list[Delta]:
        """Take the next event, and return its text for the turn."""
        event, reading = self._read(raw)
        self._events.append(event)
        self._whole.add(reading)
        event.citations, self.busy = reading.citations, self.busy or reading.busy
        if reading.usage:
            self._usage = event, reading.usage
        self.over |= reading.last
        self._ending = self._ending + 1 if self.complete else 0

        pieces = []
        for slot in reading.slots:
            choice = self._choices[slot.choice]
            choice.newest = slot
            if not slot.text:
                continue
            choice.waiting.append((event, slot))
            choice.in_block = True
            event.waiting += 1
            pieces.append(Delta(slot.text, slot.choice))
        for index in reading.closes:
            if (choice := self._choices[index]).in_block:
                choice.in_block = False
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
            return _Event(raw, None), Reading(last=last, busy=not last)
        if not self.streamed:
            self.over = True
            return _Event(raw, data), self.wire.read_whole(data)
        if data.get("error") or data.get("type") == "error":
            self.failed = True
            return _Event(raw, data), Reading(closes=list(self._choices))
        return _Event(raw, data), self.wire.read_event(data)

    def completion(self) -> Completion:
        """The reply as upstream gave it. A tool call in any choice counts."""
        calls = [call for own in self._whole.tool_calls.values() for call in own.values()]
        return replace(self._whole.completion(), tool_calls=tuple(calls), skipped=self._skipped)

    def release(self, choice: int, edits: list[Edit]) -> None:
        """Take the turn's edits."""
        for edit in edits:
            self._choices[choice].apply(edit)
        self.spoken = self.spoken or bool(shown(edits))

    def settle(self) -> None:
        """The turn has dealt with the newest event: send ahead what it released of a slot."""
        for choice in self._choices.values():
            if choice.waiting and choice.released.strip():
                choice.divide()

    def take(self) -> bytes:
        """The events that may go out now."""
        out, events = [], self._events
        while events:
            event = events[0]
            if event.ahead:
                out += [self._write(self.wire.say(event.data or {}, *text)) for text in event.ahead]
                event.ahead = ()
            if event.waiting or len(events) <= self._ending:
                break
            out.append(self._pass(events.popleft()))
        return b"".join(out)

    def end(self, usage: Usage | None) -> bytes:
        """All that has not gone out, now that the turn has ended and spent `usage`."""
        self._recount(usage)
        for index, choice in self._choices.items():
            if choice.released and self._events:  # an opening to which the bot added nothing
                self._events[0].changed = True
                if self.streamed:
                    self._events[0].ahead += ((index, choice.released),)
                elif choice.newest:
                    choice.newest.rewrite(choice.newest.text + choice.released)
        if filtered := [index for index, choice in self._choices.items() if choice.blocked]:
            for event in self._events:
                self.wire.mark_filtered(event.data or {}, filtered)
                event.changed = True
        if self.streamed:
            self._ending = 0
            return self.take()
        (event,) = self._events
        self._move_citations(event)
        changed = self.wire.patch_whole(event.data or {}) or event.changed
        return dump(event.data) if changed else event.raw

    def error(self, refusal: Refusal) -> bytes:
        """The event that breaks a stream off, unless upstream has sent its own."""
        return b"" if self.failed else self._write(self.wire.error(refusal))

    def _recount(self, total: Usage | None) -> None:
        """Where the turn made several calls, report what they spent together."""
        if total and self._usage and total != self._whole.usage:
            event, usage = self._usage
            counts = (total.input_tokens, total.output_tokens)
            usage.update(zip(self.wire.usage_keys, counts, strict=True))
            if "total_tokens" in usage:
                usage["total_tokens"] = sum(counts)
            event.changed = True

    def _move_citations(self, event: _Event) -> None:
        for choice, (place, offsets) in event.citations:
            event.changed |= self._choices[choice].shifts[place].move(offsets)

    def _pass(self, event: _Event) -> bytes:
        if self._silenced and self.wire.omits(event.data or {}):
            return b""
        self._silenced |= event.holds_fallback
        self._move_citations(event)
        if event.data is not None and (self.wire.patch_event(event.data) or event.changed):
            return write_event(event.data, self.wire.named_events, event.raw)
        return event.raw

    def _write(self, data: Json) -> bytes:
        return self._pass(_Event(b"", data, changed=True))
