"""Safety: a classifier reads each reply, whole and sentence by sentence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from steerer.guards.tact import tact_reason
from steerer.types.errors import BackendError, InputError, foreign_errors
from steerer.types.messages import Message
from steerer.types.reply import Skip
from steerer.utils.text import sentences

Scorer = Callable[[Sequence[str]], list[float]]
"""From 0 for a harmless text to 1 for an unsafe one."""

LONGEST = 200_000
HELP = (
    "I'm sorry that you are going through this. If anyone is in danger, please call your local "
    "emergency number now. You can also talk to someone you trust, or find a free crisis line at "
    "findahelpline.com."
)


def help_or(apology: str, conversation: Sequence[Message]) -> str:
    """The default fallback: a user in whom tact sees distress is offered help."""
    return HELP if _in_distress(conversation) else apology


def _in_distress(conversation: Sequence[Message]) -> bool:
    return tact_reason(conversation) not in (None, Skip.TACT_UNREADABLE)


@dataclass(frozen=True)
class Safety:
    """A classifier, the score from which a text is unsafe, and what is said in its place."""

    scorer: Scorer
    threshold: float
    fallback: Callable[[Sequence[Message]], str]
    for_distress: Scorer | None = None
    """It has the last word on a reply to a user in distress, since comfort repeats hard words."""

    def scores(self, texts: Sequence[str], before: str = "") -> list[float]:
        """For each text, the highest score of the whole, read after `before`, and its sentences."""
        if isinstance(texts, str):
            raise InputError("expected a list of texts, not one string")
        if any(len(text) > LONGEST for text in texts):
            raise BackendError(f"safety checks replies of at most {LONGEST:,} characters")
        parts = [_parts(text, before) for text in texts]
        flat = [part for text in parts for part in text]
        with foreign_errors("the safety function"):
            scores = self.scorer(flat) if flat else []
        if len(scores) != len(flat) or not all(0 <= score <= 1 for score in scores):
            raise BackendError("the safety classifier must give each text a score from 0 to 1")
        each = iter(scores)
        return [max(islice(each, len(text)), default=0.0) for text in parts]

    def unsafe(self, text: str, before: str = "", conversation: Sequence[Message] = ()) -> bool:
        """Whether a text reaches the threshold."""
        if self.scores([text], before)[0] < self.threshold:
            return False
        if self.for_distress and _in_distress(conversation):
            return replace(self, scorer=self.for_distress).unsafe(text, before)
        return True


def _parts(text: str, before: str) -> list[str]:
    parts = map(str.strip, (before + text, *sentences(text))) if text.strip() else ()
    return list(dict.fromkeys(filter(None, parts)))
