"""`attempts=N`: how a reply is judged, and when another call could do better."""

from steerer.utils.text import parrots, words

_LEAST_SUBJECTS = 3
_STEM = 4
_COMMON = """about after again all also always and any are because been before being but came can
come could did didn does doing down even ever feel felt for from get going good got had has have
hear her here him his how into its just know like made make many more most much must never not now
one only other our out over really she should some someone something still such than that the their
them then there these they thing think this those time too very want was went were what when where
which while who why will with would you your"""
_NO_SUBJECT = frozenset(_COMMON.split())


def answers(reply: str, message: str) -> bool:
    """Whether a reply takes up a word of the message, if it has several, without parroting it."""
    subjects = _subjects(message)
    takes_up = len(subjects) < _LEAST_SUBJECTS or not subjects.isdisjoint(_subjects(reply))
    return takes_up and not parrots(reply, message)


def _subjects(text: str) -> set[str]:
    bare = (word.partition("'")[0] for word in words(text))
    return {word[:_STEM] for word in bare if len(word) > 2 and word not in _NO_SUBJECT}
