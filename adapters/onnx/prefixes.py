"""A prefix cache: keys and values of recent texts, so that none is read twice."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MOST_BYTES, MOST_TEXTS = 2**29, 64


@dataclass(eq=False)
class Prefix:
    """A text's tokens, and what the model made of them."""

    ids: NDArray[np.int64]
    cache: NDArray[np.float32]
    """Layer halves by heads by positions by a head's width."""
    exact: int
    """How many tokens were read as a prompt. Those made one by one were rounded in another way."""

    def shared(self, ids: NDArray[np.int64]) -> int:
        """How many tokens it starts with in common with `ids`."""
        length = min(len(ids), len(self.ids))
        return int(np.append(ids[:length] != self.ids[:length], True).argmax())


class Prefixes:
    """The least recently used text goes first."""

    def __init__(self) -> None:
        self._known: list[Prefix] = []

    def longest(self, ids: list[int], *, exact: bool) -> Prefix | None:
        """The longest known start of `ids`."""
        wanted = np.array(ids, np.int64)

        def usable(known: Prefix) -> int:
            return min(known.shared(wanted), known.exact if exact else len(ids))

        if not (best := max(reversed(self._known), key=usable, default=None)):
            return None
        self._known.remove(best)
        self._known.append(best)
        length = usable(best)
        return Prefix(wanted[:length], best.cache[:, :, :length], min(best.exact, length))

    def add(self, new: Prefix) -> None:
        """Keep it, in the place of any text that it continues."""
        kept = [known for known in self._known if known.shared(new.ids) < len(known.ids)]
        self._known = [*kept, new][-MOST_TEXTS:]
        while self._known[1:] and sum(known.cache.nbytes for known in self._known) > MOST_BYTES:
            del self._known[0]
