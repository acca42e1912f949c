"""The numbers, dates and links in a text, each in one spelling."""

import re
from decimal import Decimal

from steerer.utils.text import words

# A hyphen is a minus only where nothing stands right before it, as it does in "3-5" and "B-52".
_NUMBER = re.compile(r"((?<![\w)%])[-\u2212][$€£]?)?(\d{1,3}(?:,\d{3})+\b|\d{1,30})(\.\d{1,30})?")
_LIST_MARK = re.compile(r"^\s*\d+[.)]\s", re.MULTILINE)
_LINK = re.compile(
    r"(?<![\w.@+-])(?:https?://)?(?:www\.)?([\w.@+-]{1,200}\.[a-z]{2,12}\b(?:/[\w/=?&%-]*)?)"
)
_UNITS = "one two three four five six seven eight nine"
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = dict(
    zip(f"{_UNITS} {_TEENS} {_TENS}".split(), [*range(1, 20), *range(20, 100, 10)], strict=True)
)
# "One" is seldom a figure by itself.
_IN_WORDS = re.compile(
    rf"\b(?:(?:{'|'.join(_TENS.split())})(?: (?:{'|'.join(_UNITS.split())}))?"
    rf"|{'|'.join([*_UNITS.split()[1:], *_TEENS.split()])}|one(?= (?:hour|day|week|month|year)))\b"
)
_FIGURE = re.compile(
    r"\b(?:(?:minus)?\d+(?:point\d+)?(?: (?:minute|hour|day|week|month|year))?"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day|lifetime|forever|unlimited"
    r"|january|february|march|april|june|july|august|september|october|november|december)"
)


def spelled(text: str) -> str:
    """The text's words between spaces, with "-5.50" as "minus5point5", and "two" as "2"."""

    def number(match: re.Match[str]) -> str:
        value = Decimal(match[2].replace(",", "") + (match[3] or "")).normalize()
        return f" {'minus' * bool(match[1])}{value:f} ".replace(".", "point")

    said = " ".join(word.removesuffix("'s") for word in words(_NUMBER.sub(number, text)))
    return _IN_WORDS.sub(
        lambda match: str(sum(map(_VALUES.__getitem__, match[0].split()))), f" {said} "
    )


def figures(text: str) -> set[str]:
    """Each number with its unit of time, each day and month, and each link or address."""
    rest = _LINK.sub(" ", _LIST_MARK.sub(" ", text))
    return {*_LINK.findall(text), *_FIGURE.findall(spelled(rest))}
