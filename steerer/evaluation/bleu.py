"""BLEU, for how much replies resemble a prompt or each other."""

import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean, geometric_mean

from steerer.utils.text import ngrams, words


def _bleu(precisions: list[float], length: int, reference_length: int) -> float:
    if not length or not all(precisions):
        return 0.0
    return geometric_mean(precisions) * math.exp(min(0, 1 - reference_length / length))


def bleu(text: str, reference: str, order: int = 4) -> float:
    """Sentence BLEU without smoothing."""
    said, other = words(text), words(reference)
    precisions = []
    for n in range(1, order + 1):
        grams = Counter(ngrams(said, n))
        precisions.append((grams & Counter(ngrams(other, n))).total() / max(1, grams.total()))
    return _bleu(precisions, len(said), len(other))


def self_bleu(texts: Sequence[str], order: int = 2) -> float | None:
    """The mean BLEU of each text against all the others. Lower is more varied."""
    if len(texts) < 2:
        return None
    said = [words(text) for text in texts]
    grams = [[Counter(ngrams(text, n)) for n in range(1, order + 1)] for text in said]
    # The two highest counts of a run give its highest in "all the others", in linear time.
    highest: dict[tuple[str, ...], list[int]] = defaultdict(lambda: [0, 0])
    for counts in (counts for text in grams for counts in text):
        for gram, count in counts.items():
            highest[gram] = sorted([*highest[gram], count])[1:]
    lengths = sorted(map(len, said))

    def score(text: list[str], orders: list[Counter[tuple[str, ...]]]) -> float:
        precisions = [
            sum(min(n, highest[gram][n < highest[gram][1]]) for gram, n in counts.items())
            / max(1, counts.total())
            for counts in orders
        ]
        own = bisect.bisect_left(lengths, len(text))
        near = lengths[max(0, own - 1) : own] + lengths[own + 1 : own + 2]
        return _bleu(precisions, len(text), min(near, key=lambda n: abs(n - len(text))))

    return fmean(map(score, said, grams, strict=False))
