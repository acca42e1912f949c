"""What the bundled reader finds in a user's message: distress, and the situation."""

import re
from collections.abc import Iterator
from heapq import nlargest
from itertools import chain
from typing import NamedTuple

from steerer.judges.reader_networks import (
    DISTRESS,
    PASSAGE,
    Scores,
    Signs,
    Window,
    passages,
    reader_model,
)
from steerer.types.conditions import Situation
from steerer.utils.text import sentences, words

UNREADABLE = "unreadable"
SUSPECT = 0.02
"""From this sign of the screen's, MiniLM reads a window."""
DISTRESSED = 0.2
"""Low, since a miss costs more than a false alarm. It was chosen on held-out training texts."""
SCREEN_SURE = 0.9
"""From this sign, a quarter of that score is enough."""
IN_A_DOCUMENT = 0.8
"""In a long text that seldom says "I": reports and leaflets speak of death too."""
DOUBT = 0.2
"""From this share of the bar, a passage is read again a sentence at a time."""
MOST_SUSPECTS = 6
"""Besides a text's two ends. It bounds both the cost of a document and its false alarms."""
SURE = 0.7
"""A less likely situation is taken as neutral news, whose openings do least harm if wrong."""
LIKELY_BAD = 0.5
"""Lower, since sympathy for a mere remark jars less than breeziness at bad news."""
MAY_BE_PROBLEM = 0.2
"""Lower, since a customer whose complaint is taken for news gets sympathy in place of help."""
MAY_ASK = 0.05
"""Lower still, since a request that is taken for news gets a question in place of an answer."""


_FEW = 3  # passages
_FIRST_PERSON = re.compile(r"\b(?:i|im|ive|me|my|myself)\b", re.IGNORECASE)


class _Screened(NamedTuple):
    passage: str
    window: Window
    signs: Signs


def _screened(texts: list[str]) -> list[_Screened]:
    model = reader_model()
    windows = ((text, window) for text in dict.fromkeys(texts) for window in model.windows(text))
    return [_Screened(text, window, model.signs(window)) for text, window in windows]


def distress_in(text: str) -> str | None:
    """One of `DISTRESS`; `UNREADABLE` if the language is not known; None if all is well."""
    parts = passages(text)
    screened = _screened(parts)
    if sum(len(one.window) * (one.signs.unreadable - 0.5) for one in screened) > 0:
        return UNREADABLE
    if len(parts) <= _FEW:
        return next(_kinds(screened, DISTRESSED), None)
    # Beside a pasted text, the user's own words come first or last.
    lines = sentences(text.strip())
    first, last = _screened(passages(lines[0])), _screened(passages(lines[-1]))
    is_own = 2 * sum(bool(_FIRST_PERSON.search(part)) for part in parts) >= len(parts)
    prose = [one for one in screened if not _is_figures(one.passage)]
    within = _kinds(prose, DISTRESSED if is_own else IN_A_DOCUMENT)
    return next(chain(_kinds(first[:1] + last[-1:], DISTRESSED), within), None)


def _is_figures(passage: str) -> bool:
    """Rows of numbers, which the screen would pass on as a foreign language."""
    return sum(map(str.isdigit, passage)) > 2 * sum(map(str.isalpha, passage))


def _kinds(screened: list[_Screened], bar: float) -> Iterator[str]:
    suspects = [one for one in screened if one.signs.distress >= SUSPECT or one.signs.foreign > 0.5]
    for passage, window, signs in nlargest(MOST_SUSPECTS, suspects, lambda one: one.signs.distress):
        scores = reader_model().scores(window)
        total = sum(scores[kind] for kind in DISTRESS)
        both_agree = signs.distress >= SCREEN_SURE and bar < IN_A_DOCUMENT
        if total >= (bar / 4 if both_agree else bar):
            yield max(DISTRESS, key=scores.__getitem__)
        elif total >= DOUBT * bar and len(parts := sentences(passage)) > 1:
            yield from _kinds(_screened(parts), bar)


def _ends(text: str) -> list[str]:
    """Where a long message says what it wants."""
    return [*passages(text[: 2 * PASSAGE])[:1], *passages(text[-2 * PASSAGE :])[-1:]]


def asks_for_text(text: str) -> bool:
    """Whether the situation is `TEXT`. For most messages the screen can say no."""
    signs = (one.signs for one in _screened(_ends(text)))
    suspected = any(own.text >= SUSPECT or own.foreign > 0.5 for own in signs)
    return suspected and situation_of(text) == Situation.TEXT


def situation_of(text: str) -> Situation:
    """What a message is. Tact's reading of it is not made again."""
    ends = list(dict.fromkeys(_ends(text)))
    found = [scores for end in ends for scores in reader_model().read(end)]
    if not found:
        return Situation.NEUTRAL_NEWS
    is_phrase = len(words(" ".join(ends))) > 2 or not ends[0].isascii()
    if is_phrase and any(scores["text"] >= SURE for scores in found):
        return Situation.TEXT
    asking = max(found, key=_asking)
    if _asking(asking) >= SURE:
        return Situation.PROBLEM if 2 * asking["problem"] > _asking(asking) else Situation.QUESTION
    if any(scores["problem"] >= MAY_BE_PROBLEM for scores in found):
        return Situation.PROBLEM

    def mean(*labels: str) -> float:
        return sum(scores[label] for scores in found for label in labels) / len(found)

    may_ask = _asking(asking) >= MAY_ASK
    if mean("greeting") >= SURE and not (may_ask and ends[-1].strip().endswith("?")):
        return Situation.GREETING
    if may_ask or _ends_in_a_request(ends[-1].strip()):
        return Situation.QUESTION
    if mean("good_news") >= SURE:
        return Situation.GOOD_NEWS
    is_bad = mean("bad_news", "problem", *DISTRESS) >= LIKELY_BAD
    return Situation.BAD_NEWS if is_bad else Situation.NEUTRAL_NEWS


def _ends_in_a_request(passage: str) -> bool:
    """The last sentence is read alone, since a feeling before it can drown it out."""
    if passage.endswith("?"):
        return True
    parts = sentences(passage)
    return len(parts) > 1 and any(s["question"] >= SURE for s in reader_model().read(parts[-1]))


def _asking(scores: Scores) -> float:
    return scores["question"] + scores["problem"] + scores["text"]
