"""What a filter is, and how several run in a row. A whole reply is a stream of one piece."""

from collections import deque
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple, Protocol

from steerer.turn.steps import Steps, Work


class Op(Enum):
    """What happens to a run of text."""

    KEEP = auto()
    PASS = auto()
    """Kept, and no later filter sees it."""
    DROP = auto()
    INSERT = auto()
    FALLBACK = auto()
    """Inserted in place of an unsafe reply. No later filter sees it."""
    STAND_IN = auto()
    """The fallback within a JSON field. The reply around it stays whole."""


INSERTED = (Op.INSERT, Op.FALLBACK, Op.STAND_IN)


class Edit(NamedTuple):
    """One step from the bot's text to the user's. What is kept and dropped adds up to the bot's."""

    op: Op
    text: str


class Filter(Protocol):
    """Edits one choice of one reply. It may hold text back, until the `final` piece of a block."""

    def feed(self, piece: str, final: bool) -> list[Edit] | Work | Steps[list[Edit]]:
        """The edits that this piece decides. If that is slow, the work that gives them."""


def shown(edits: Iterable[Edit]) -> str:
    """The text that the user gets."""
    return "".join([text for op, text in edits if op is not Op.DROP])


_SETTLED = (Op.PASS, Op.DROP, Op.FALLBACK, Op.STAND_IN)


class FilterChain:
    """Feeds each filter what the one before it lets through."""

    def __init__(self, filters: Iterable[Filter]) -> None:
        self._stages = [(stage, deque[Edit]()) for stage in filters]

    def feed(self, piece: str, final: bool) -> Steps[list[Edit]]:
        """The edits of all filters together, as edits of the bot's own text."""
        edits = [Edit(Op.KEEP, piece)] if piece else []
        for stage, held in self._stages:
            held.extend(edits)
            own = stage.feed("".join([text for op, text in edits if op not in _SETTLED]), final)
            if not isinstance(own, list):
                own = (yield own) if isinstance(own, Work) else (yield from own)
            edits = list(_composed(held, own))
        return edits


def _composed(earlier: deque[Edit], later: list[Edit]) -> Iterator[Edit]:
    """Apply a filter's edits to those before it. What it still holds stays in `earlier`."""
    for edit in later:
        size = len(edit.text)
        while earlier and earlier[0].op is Op.PASS:
            yield earlier.popleft()
        if size and edit.op in INSERTED:
            yield edit
            continue
        while size:
            op, text = earlier.popleft()
            if op in _SETTLED:
                yield Edit(op, text)
                continue
            if len(text) > size:
                earlier.appendleft(Edit(op, text[size:]))
            text, size = text[:size], max(0, size - len(text))
            if edit.op is Op.KEEP:
                yield Edit(op, text)
            elif op is Op.KEEP:  # what one filter inserts and a later one drops never was
                yield Edit(edit.op, text)
    while earlier and earlier[0].op in _SETTLED:
        yield earlier.popleft()
