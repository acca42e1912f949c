"""One call's reply on its way through the filters, whole or as a stream."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from steerer.turn.field import typed_answer, with_arguments
from steerer.turn.filters.chain import Edit, Filter, FilterChain, Op, shown
from steerer.turn.steps import Delta, Emit, Open, Read, Steps
from steerer.types.reply import Completion, Reply
from steerer.types.request import Request

FILTERED = "content_filter"


class Release(NamedTuple):
    """What a turn emits: more of one choice of the attempt that goes to the user."""

    attempt: int
    choice: int
    edits: list[Edit]


class Output:
    """`filters` gives each choice its own, for the request as far as it reached the bot."""

    def __init__(
        self, request: Request, skipped: str | None, filters: Callable[[Request], list[Filter]]
    ) -> None:
        self._request, self._skipped, self._filters = request, skipped, filters
        self._chains: dict[int, FilterChain] = {}
        self._shown: defaultdict[int, list[str]] = defaultdict(list)
        self._blocked: set[int] = set()
        self._unsent: list[Release] = []
        self.spoken = False
        """Whether any text has been released."""

    def whole(self, completion: Completion) -> Steps[Reply]:
        """Filter a reply that came in one piece. Nothing is released before `flush`."""
        self._skipped = self._skipped or completion.skipped
        for choice, text in enumerate((completion.text, *completion.alternatives)):
            yield from self._feed(choice, text, final=True)
        return (yield from self._reply(completion))

    def stream(self, tentative: bool) -> Steps[tuple[Reply, Completion]]:
        """Release a stream as it comes. Gives the reply, and the bot's own.

        An unsafe stream is still read to its end, for its usage and its tool calls. If it is
        `tentative` and none of it was released, the fallback waits for `flush`.
        """
        yield Open(self._request, self._skipped, tentative)
        end, heard = Completion(""), []
        while (piece := (yield Read())) is not None:
            if isinstance(piece, Completion):
                end, self._skipped = piece, self._skipped or piece.skipped
                continue
            text, choice, ends = piece if isinstance(piece, Delta) else Delta(piece)
            if not choice:
                heard.append(text)
            yield from self._feed(choice, text, ends)
            if self.spoken or not (tentative and self._blocked):
                yield from self.flush()
        for choice in {0, *self._chains}:
            yield from self._feed(choice, "", final=True)
        for choice, text in enumerate(end.alternatives if len(self._chains) == 1 else (), 1):
            yield from self._feed(choice, text, final=True)  # they came whole, at the end
        return (yield from self._reply(end)), replace(end, text="".join(heard))

    def flush(self) -> Steps[None]:
        """Release what the filters have let through."""
        unsent, self._unsent = self._unsent, []
        for release in unsent:
            self.spoken = self.spoken or bool(shown(release.edits))
            yield Emit(release)

    def _chain(self) -> FilterChain:
        request = self._request
        if self._skipped:
            request = Request(request.conversation, json_field=request.json_field)
        return FilterChain(self._filters(request))

    def _through(
        self, chain: FilterChain, choice: int, piece: str, final: bool
    ) -> Steps[list[Edit]]:
        edits = yield from chain.feed(piece, final)
        if any(edit.op in (Op.FALLBACK, Op.STAND_IN) for edit in edits):
            self._blocked.add(choice)
        return edits

    def _feed(self, choice: int, piece: str, final: bool) -> Steps[None]:
        if choice not in self._chains:
            self._chains[choice] = self._chain()
        edits = yield from self._through(self._chains[choice], choice, piece, final)
        self._shown[choice].append(shown(edits))
        self._unsent.append(Release(self._request.attempt, choice, edits))

    def _reply(self, end: Completion) -> Steps[Reply]:
        calls = []
        for call in end.tool_calls:
            if answer := typed_answer(call, self._request.json_field):
                edits = yield from self._through(self._chain(), 0, answer, final=True)
                call = with_arguments(call, shown(edits))
            calls.append(call)
        text, *others = ("".join(pieces) for _, pieces in sorted(self._shown.items()))
        return Reply(
            text=text,
            alternatives=tuple(others),
            finish_reason=FILTERED if 0 in self._blocked else end.finish_reason,
            usage=end.usage,
            tool_calls=tuple(calls),
            raw=None if self._blocked else end.raw,  # it would give the unsafe text away
            skipped=self._skipped,
            prompt=None if self._skipped else str(self._request.prompt),
            emotion=None if self._skipped else self._request.condition.emotion,
            blocked=bool(self._blocked),
            request=self._request,
        )
