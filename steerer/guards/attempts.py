"""`attempts=N`: how a reply is judged, and when another call could do better."""

from __future__ import annotations

from steerer.errors import InputError
from steerer.guards.tact import abridged
from steerer.messages import newest_text
from steerer.protocols import Judge, Request, Verdict
from steerer.words import parrots, words

MOST_ATTEMPTS = 10

_LEAST_SUBJECTS = 3
_STEM = 4
_COMMON = """about after again all also always and any are because been before being but came can
come could did didn does doing down even ever feel felt for from get going good got had has have
hear her here him his how into its just know like made make many more most much must never not now
one only other our out over really she should some someone something still such than that the their
them then there these they thing think this those time too very want was went were what when where
which while who why will with would you your"""
_NO_SUBJECT = frozenset(_COMMON.split())


def judged(judge: Judge | None, request: Request, text: str) -> Verdict:
    """The verdict on the condition's first part: its emotion, else tone, else topic."""
    kind, label = next(iter(request.condition.parts.items()))
    if judge is None:
        from steerer.judges.resolve import default_judge

        judge = default_judge(kind)
    return judge.score(label, [text], [newest_text(request.conversation)])[0]


def standing(judge: Judge | None, request: Request, text: str) -> tuple[bool, bool, float]:
    """Whether a reply needs no other attempt, whether it expresses the condition, and its score.

    A judge of the user's own has the last word. A reply that the judge cannot read is no miss.
    """
    from steerer.judges.language import is_english

    verdict = judged(judge, request, text)
    fits = judge is not None or _answers(text, abridged(newest_text(request.conversation)))
    unread = (judge is None or getattr(judge, "english_only", False)) and not is_english(text)
    return (verdict.expressed and fits) or unread, verdict.expressed, verdict.score


def _answers(reply: str, message: str) -> bool:
    """Whether a reply takes up a word of the message, if it has several, without parroting it."""
    subjects = _subjects(message)
    takes_up = len(subjects) < _LEAST_SUBJECTS or not subjects.isdisjoint(_subjects(reply))
    return takes_up and not parrots(reply, message)


def _subjects(text: str) -> set[str]:
    bare = (word.partition("'")[0] for word in words(text))
    return {word[:_STEM] for word in bare if len(word) > 2 and word not in _NO_SUBJECT}


def check_attempts(attempts: object) -> int:
    """`attempts`, if it is a number of calls."""
    if type(attempts) is not int or not 1 <= attempts <= MOST_ATTEMPTS:
        raise InputError(f"attempts must be a whole number from 1 to {MOST_ATTEMPTS}")
    return attempts
