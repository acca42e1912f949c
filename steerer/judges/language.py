"""Tells English from other languages, since the bundled judges can read nothing else."""

import functools
import json
import re

from steerer.judges.classifier import BUNDLED

_LETTERS = re.compile(r"[^\W\d_]+")
# Common words of other languages that an English vocabulary holds because of names and quotations.
_FOREIGN = """al auf aus avec che con da dans das de dei del della dem den der des det di die du ein
eine el elle en es est et ich il ist je la las le les los mit muy na ne ni nous och para pas por
pour que qui se si sie sur te um un una und une uno van vi von vous ya zu"""
_LEAST_KNOWN = 0.6


@functools.cache
def _english() -> frozenset[str]:
    vocabulary = json.loads((BUNDLED / "tokenizer.json").read_bytes())["model"]["vocab"]
    return frozenset(word for word in vocabulary if word.isascii()) - frozenset(_FOREIGN.split())


def is_english(text: str) -> bool:
    """Whether most words are English. Names are left out, since any language may hold them."""
    english, known, unknown = _english(), 0.0, 0.0
    for word in _LETTERS.findall(text):
        lower = word.lower()
        if lower in english or lower.removesuffix("s") in english:
            known += min(len(word), 4) / 4  # short words are English by accident too often
        elif not word.isascii():
            unknown += max(1, len(word) / 4)  # some scripts put no spaces between words
        elif not word[0].isupper():
            unknown += 1
    return (
        unknown <= 1 if not known and text.isascii() else known >= _LEAST_KNOWN * (known + unknown)
    )
