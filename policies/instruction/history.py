"""Takes openings out of earlier replies, since a small bot would begin to copy them."""

import re
from collections.abc import Container

_SENTENCE_END = re.compile(r"[.!?]\s+(?=\S)")
_LONGEST = 400
"""Characters of an opening."""


def without_opening(reply: str, openings: Container[str]) -> str:
    """The reply after its opening and emphasis. One that has nothing else stays whole."""
    starts = [0]
    for end in _SENTENCE_END.finditer(reply, 0, _LONGEST):
        if any(reply[start : end.start() + 1] in openings for start in starts):
            starts.append(end.end())
    return reply[starts[-1] :]
