"""One steered request, from its body to the last byte of its answer.

An exchange turns a turn's steps into those of HTTP: a call sends the body on with the prompt in it,
and what the turn releases is emitted in the same format. Like the turn, it does no I/O of its own.
"""

import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

from steerer.proxy.answer import Fetch, Head, Headers, Item, Last, encoded, refused, whole
from steerer.proxy.holdout import keep_out
from steerer.proxy.relay import Relay
from steerer.proxy.stored_turns import Note, note, recall
from steerer.turn.output import Release
from steerer.turn.steps import Ask, Delta, Done, Emit, Open, Read, Step, Steps, advance, delegate
from steerer.turn.turn import Turn
from steerer.types.errors import SteererError
from steerer.types.protocols import TURNS
from steerer.types.reply import Completion, Reply
from steerer.types.request import Request
from steerer.wire.base import History, WireRequest
from steerer.wire.codec import EventSplitter, within_limit
from steerer.wire.errors import Refusal

_PATIENCE = 2.0
"""Seconds for which a stream that is held back sends nothing, unless the model says it is busy."""


class _NoReply(SteererError):
    """Upstream answered with an error or a redirect, which the client gets as it is."""


@dataclass(slots=True)
class _Call:
    request: Request
    skipped: str | None
    relay: Relay
    live: bool
    """Whether the turn hears the reply as it comes, and not in one piece."""
    tentative: bool
    head: Head
    began: float = field(default_factory=time.monotonic)


class Exchange:
    """Runs a turn for one request. A driver gives the response's items, and then the reply."""

    def __init__(self, wire: WireRequest, fetch: Fetch) -> None:
        self._wire, self._fetch = wire, fetch
        self._calls: dict[int, _Call] = {}
        self._going_out: Relay | None = None

    def steps(self, turn: Turn, request: Request) -> Steps[Reply | None]:
        """Answer the client, and return the reply if there was one. On an error, send `failure`."""
        history, distress = self._wire.history, None
        reads = turn.tact and request.condition
        if history and reads:
            distress = yield from _distress(turn, request, history)
            held = distress.reason if distress and distress.turns < TURNS else None
            turn = replace(turn, tact=lambda messages: held)
        steps = turn.steps(request, stream=self._wire.stream, skipped=self._wire.skipped)
        result: object = None
        try:
            while not isinstance(step := advance(steps, result), Done):
                try:
                    result = yield from self._carry_out(step)
                except Exception as error:
                    result = error
        except _NoReply as error:
            yield from map(Emit, error.args)
            return None
        assert step.value.request
        reply_id = str(self._calls[step.value.request.attempt].relay.wire.id)
        if history and reads:
            note(str(history.follows) if history.is_conversation else reply_id, distress)
        if history and turn.held_out:
            keep_out(reply_id)
        yield from map(Emit, self._rest(step.value))
        return step.value

    def failure(self, refusal: Refusal) -> Sequence[Item]:
        """An error for the client: by its status, or by an event if the stream has begun."""
        if self._going_out:
            return [Last(self._going_out.error(refusal))]
        return refused(refusal, anthropic=self._wire.path == "/messages")

    def _carry_out(self, step: Step) -> Steps[object]:
        match step:
            case Emit(Release(attempt, choice, edits)):
                call = self._calls[attempt]
                call.relay.release(choice if call.live else call.relay.indexes[choice], edits)
            case Open(request, skipped, tentative):
                self._pieces = self._call(request, skipped, live=True, tentative=tentative)
            case Read():
                return (yield from self._next_piece())
            case Ask(request, skipped):
                self._pieces = self._call(request, skipped, live=False, tentative=False)
                while (yield from self._next_piece()) is not None:
                    pass
                return self._calls[request.attempt].relay.completion()
            case _:
                return (yield step)
        return None

    def _next_piece(self) -> Steps[Delta | Completion | None]:
        result: object = None
        while not isinstance(step := advance(self._pieces, result), Done):
            if isinstance(step, Delta | Completion):
                return step
            result = yield from delegate(step)
        return None

    def _call(
        self, request: Request, skipped: str | None, *, live: bool, tentative: bool
    ) -> Generator[Any, Any]:
        """Make one call. It yields the reply's pieces among the steps that fetch them."""
        yield Open(request, source=self._fetch(request))
        head: Head = yield Read()
        kind = dict(head.headers).get(b"content-type", b"")
        in_one = b"json" in kind or b"html" in kind
        streamed = b"event-stream" in kind or (self._wire.stream and not in_one)
        relay = Relay(self._wire.reply(), streamed=streamed, skipped=head.skipped)
        if request.json_field:
            relay.wire.answer_tools = request.json_field.tools
        call = _Call(request, skipped or head.skipped, relay, live, tentative, head)
        if not 200 <= head.status < 300 and self._going_out:
            message = f"the upstream answered a further call with the status {head.status}"
            raise Refusal(502, "upstream_failed", message)
        if not 200 <= head.status < 300:
            raise _NoReply(*whole(head.status, _headers(call), (yield from _body())))
        self._calls[request.attempt] = call
        if head.skipped:
            yield Completion("", skipped=head.skipped)
        if not streamed:
            yield from relay.hear((yield from _body()))
        splitter, chunk = EventSplitter(), b""
        while chunk is not None and not relay.over:
            yield from self._flush(call)
            chunk = yield Read()
            try:
                for event in splitter.close() if chunk is None else splitter.feed(chunk):
                    yield from relay.hear(event)
                    if live:
                        relay.settle()
            except Refusal:
                yield from self._flush(call)
                raise
        if streamed:
            yield from self._flush(call)
        if not (relay.complete or relay.failed):
            raise Refusal(502, "upstream_cut_off", "the upstream's stream ended before the reply")
        yield relay.completion()

    def _flush(self, call: _Call) -> Steps[None]:
        """Send what is ready. While another call may take this one's place, only keep alive."""
        relay = call.relay
        held = not call.live or (call.tentative and not relay.spoken)
        slow = relay.busy or time.monotonic() - call.began > _PATIENCE
        if held and not (relay.streamed and slow):
            return
        if self._going_out is None:
            yield Emit(Head(call.head.status, _headers(call)))
        self._going_out = relay
        if ready := b": waiting\n\n" if held else relay.take():
            yield Emit(ready)

    def _rest(self, reply: Reply) -> Sequence[Item]:
        """All that has not gone out of the call that the turn chose."""
        assert reply.request
        call = self._calls[reply.request.attempt]
        rest = call.relay.end(reply.usage)
        return (
            [Last(rest)]
            if self._going_out
            else whole(call.head.status, _headers(call, reply), rest)
        )


def _distress(turn: Turn, request: Request, history: History) -> Steps[Note | None]:
    """What tact sees now, or saw in the turns that the upstream keeps."""
    if reason := (yield from turn.reason(request.conversation, skips_text=False)):
        return Note(reason, 0)
    earlier = recall(history.follows) if history.follows else None
    if not earlier or earlier.turns >= TURNS:
        return None
    return Note(earlier.reason, earlier.turns + history.new_turn)


def _body() -> Steps[bytes]:
    body = bytearray()
    while (chunk := (yield Read())) is not None:
        body += chunk
        within_limit(body)
    return bytes(body)


def _headers(call: _Call, reply: Reply | None = None) -> Headers:
    """Upstream's, and ours, which say what was applied or why nothing was."""
    parts = call.request.condition.parts.items()
    ours = {"condition" if kind == "tone" else kind: value for kind, value in parts}
    if call.skipped:
        ours = {"skipped": call.skipped}
    if reply and reply.blocked:
        ours["blocked"] = "true"
    if reply and reply.score is not None:
        ours["score"] = f"{reply.score:.3f}"
    theirs = [header for header in call.head.headers if header[0] != b"content-length"]
    return theirs + encoded({f"x-steerer-{k}": quote(v, safe=" ") for k, v in ours.items()})
