"""Prunes the multilingual model's 250,000 pieces to those that the reader's languages need."""

import json
import unicodedata
from collections import Counter

import tokenizers

# How many of the likeliest pieces to keep, by script. Other scripts become the unknown token.
QUOTAS = {"LATIN": 27000, "CYRILLIC": 6500, "CJK": 7500, "ARABIC": 4000, "DEVANAGARI": 2200}
QUOTAS |= {"HANGUL": 2600, "HIRAGANA": 1300, "KATAKANA": 400, "THAI": 1400, "HEBREW": 1300}
QUOTAS |= {"GREEK": 1200, "": 2500}
SPECIAL = 4


def script(piece):
    letter = next(filter(str.isalpha, piece), None)
    return unicodedata.name(letter, "?").split()[0] if letter else ""


def pruned(tokenizer_json, texts):
    """The smaller tokenizer, and its pieces' old ids. It keeps all that `texts` need."""
    spec = json.loads(tokenizer_json) | {"padding": None, "truncation": None, "added_tokens": []}
    whole = tokenizers.Tokenizer.from_str(json.dumps(spec))
    needed = {piece for text in texts for piece in whole.encode(text).ids}
    vocabulary, taken, kept = spec["model"]["vocab"], Counter(), list(range(SPECIAL))
    for old, (piece, _) in enumerate(vocabulary[SPECIAL:-1], SPECIAL):
        own = script(piece)
        taken[own] += 1
        letter = len(piece) == 1 and own in QUOTAS and own not in ("CJK", "HANGUL")
        if old in needed or letter or taken[own] <= QUOTAS.get(own, 0):
            kept.append(old)
    spec["model"]["vocab"] = [vocabulary[old] for old in kept]
    return tokenizers.Tokenizer.from_str(json.dumps(spec)).to_str(), kept
