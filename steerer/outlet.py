"""The way from the bot's text to the user's: no copy of the prompt, then safety, then the tag."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial

from steerer.echo import EchoFilter
from steerer.guards.safety import Safety
from steerer.guards.sentences import SentenceGate
from steerer.guards.tag import Tag, TagWriter
from steerer.protocols import Request
from steerer.reply import Completion, Reply
from steerer.steps import Ask, Delta, Open, Read, Steps, Work, place

FILTERED = "content_filter"


@dataclass(slots=True)
class _Choice:
    echo: EchoFilter
    tag: TagWriter | None
    gate: SentenceGate = field(default_factory=SentenceGate)
    untagged: list[str] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)
    blocked: bool = False


class Outlet:
    """Lets out the reply to one request, whole or as a stream."""

    def __init__(
        self, request: Request, skipped: str | None, safety: Safety | None, tag: Tag | None
    ) -> None:
        self.request, self._skipped, self._safety, self._tag = request, skipped, safety, tag
        self.spoken = False
        """Whether any text has gone to a stream's reader."""
        self.untagged = ""
        """A finished stream's first choice, for the judge."""

    def ask(self) -> Steps[Reply]:
        """The bot's whole reply, not yet checked or tagged."""
        completion = yield Ask(self.request, self._skipped)
        whole = EchoFilter(self.request.prompt).whole
        return self._reply(completion, [whole(text) for text in _texts(completion)])

    def checked(self, reply: Reply) -> Steps[Reply]:
        """A whole reply as the user may see it."""
        texts = _texts(reply)
        unsafe = [False] * len(texts)
        if self._safety and any(texts):
            unsafe = yield Work(partial(self._safety.unsafe, texts))
        for index, text in enumerate(texts):
            if self._safety and unsafe[index]:
                texts[index] = self._safety.fallback
            elif writer := self._writer(reply.skipped):
                texts[index] = writer.feed(text, final=True)
        return _marked(replace(reply, text=texts[0], alternatives=tuple(texts[1:])), unsafe)

    def stream(self, tentative: bool) -> Steps[Reply]:
        """Pass a stream on, each choice by itself.

        An unsafe stream is still read to its end, for its usage and its tool calls. If it is
        `tentative`, calls no tool and none of it was sent, it yields nothing at all.
        """
        yield Open(self.request, self._skipped, tentative)
        choices: defaultdict[int, _Choice] = defaultdict(self._choice, {0: self._choice()})
        end, withdrawn = Completion(""), False

        def let_out(index: int, piece: str, final: bool) -> Steps[None]:
            nonlocal withdrawn
            choice = choices[index]
            text = yield from self._passed(choice, piece, final)
            withdrawn |= choice.blocked and tentative and not self.spoken
            if text:
                choice.shown.append(text)
                if not withdrawn:
                    yield from self.show(text, index)

        while (piece := (yield Read())) is not None:
            if isinstance(piece, Completion):
                end = piece
            else:
                index, ends = place(piece)
                yield from let_out(index, piece, ends)
        for index in list(choices):
            yield from let_out(index, "", True)
        ordered = [choice for _, choice in sorted(choices.items())]
        reply = self._reply(end, ["".join(choice.shown) for choice in ordered])
        self.untagged = "".join(ordered[0].untagged)
        if withdrawn and end.tool_calls:
            for index, choice in choices.items():
                yield from self.show("".join(choice.shown), index)
        if len(ordered) == 1 and end.alternatives:  # choices that came whole, at the end
            others = map(EchoFilter(self.request.prompt).whole, end.alternatives)
            rest = yield from self.checked(self._reply(end, ["", *others]))
            reply = replace(rest, text=reply.text)
        return _marked(reply, [choice.blocked for choice in ordered])

    def show(self, text: str, choice: int = 0) -> Steps[None]:
        """Send text to a stream's reader."""
        if text:
            self.spoken = True
            yield Delta(text, choice) if choice else text

    def _choice(self) -> _Choice:
        return _Choice(EchoFilter(self.request.prompt), self._writer(self._skipped))

    def _writer(self, skipped: str | None) -> TagWriter | None:
        return self._tag.opening(str(self.request.condition)) if self._tag and not skipped else None

    def _passed(self, choice: _Choice, piece: str, final: bool) -> Steps[str]:
        if choice.blocked:
            return ""
        text = choice.echo.feed(piece) + (choice.echo.close() if final else "")
        if safety := self._safety:
            before, new, text = choice.gate.feed(text, final)
            if new.strip() and (yield Work(partial(safety.unsafe, [new], before)))[0]:
                choice.blocked = True
                needs_gap = choice.shown and not choice.shown[-1][-1].isspace()
                return " " + safety.fallback if needs_gap else safety.fallback
        choice.untagged.append(text)
        return choice.tag.feed(text, final) if choice.tag else text

    def _reply(self, completion: Completion, texts: list[str]) -> Reply:
        skipped = self._skipped or completion.skipped
        return Reply(
            text=texts[0],
            alternatives=tuple(texts[1:]),
            finish_reason=completion.finish_reason,
            usage=completion.usage,
            tool_calls=completion.tool_calls,
            raw=completion.raw,
            skipped=skipped,
            prompt=None if skipped else str(self.request.prompt),
            emotion=None if skipped else self.request.condition.emotion,
        )


def _texts(completion: Completion) -> list[str]:
    return [completion.text, *completion.alternatives]


def _marked(reply: Reply, unsafe: list[bool]) -> Reply:
    """A blocked reply loses `raw`, which would give the unsafe text away."""
    if unsafe[0]:
        reply = replace(reply, finish_reason=FILTERED, score=None)
    return replace(reply, blocked=True, raw=None) if any(unsafe) else reply
