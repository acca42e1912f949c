"""Labelled files, and how well a judge agrees with one."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

from steerer.judges.classifier import Classifier
from steerer.types.errors import InputError
from steerer.utils.files import PathLike
from steerer.utils.tables import TEXT_COLUMNS, read_rows

LABEL_COLUMNS = ("labels", "label", "emotion", "emotions", "class", "category", "intent", "tone")
THRESHOLD = 0.5


@dataclass(frozen=True, slots=True)
class Example:
    """A text and its labels, in lower case."""

    text: str
    labels: frozenset[str]


def read_labelled(
    path: PathLike,
    text_column: str | None = None,
    label_column: str | None = None,
    only: Collection[str] | None = None,
) -> list[Example]:
    """Read texts and labels. With `only`, rows with none of those labels are left out."""
    texts = (text_column,) if text_column else TEXT_COLUMNS
    columns = (label_column,) if label_column else LABEL_COLUMNS
    wanted = {label.casefold() for label in only or ()}
    examples = []
    for row in read_rows(path, texts):
        text, cell = row.get(texts), row.get(columns)
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"{row.place} has no text in the column {' or '.join(texts[:2])}")
        cells = cell if isinstance(cell, list) else re.split("[,;|]", str(cell))
        labels = frozenset(filter(None, (" ".join(str(c).casefold().split()) for c in cells)))
        if cell is None or not labels:
            raise InputError(
                f"{row.place} has no label in the column {' or '.join(columns[:3])} "
                "(--label-column names another)"
            )
        if labels := labels & wanted if wanted else labels:
            examples.append(Example(text, labels))
    if wanted and (absent := wanted.difference(*(example.labels for example in examples))):
        raise InputError(f"{path} has no row with the label {min(absent)!r}")
    return examples


def f1_by_label(
    truths: Sequence[Collection[str | None]],
    guesses: Sequence[Collection[str | None]],
    labels: Sequence[str],
) -> dict[str, float]:
    """Each label's F1 over pairs of true and guessed label sets."""
    scores = {}
    for label in labels:
        pairs = [(label in t, label in g) for t, g in zip(truths, guesses, strict=True)]
        hits = sum(true and guessed for true, guessed in pairs)
        scores[label] = 2 * hits / max(1, sum(map(sum, pairs)))
    return scores


@dataclass(frozen=True)
class Agreement:
    """A judge's F1 on a labelled file."""

    examples: int
    macro_f1: float
    f1: dict[str, float]


def agreement(judge: Classifier, examples: Sequence[Example]) -> Agreement:
    """F1 for the labels in `examples`: at a threshold of 0.5, or by the top label if one holds."""
    labels = sorted(frozenset().union(*(example.labels for example in examples)))
    known = [label.casefold() for label in judge.labels]
    if unknown := [label for label in labels if label not in known]:
        raise InputError(
            f"the judge has no label {unknown[0]!r} (--labels picks some); it has: "
            + ", ".join(known)
        )
    guesses = []
    for scores in judge.scores([example.text for example in examples]):
        least = THRESHOLD if judge.multi_label else max(scores.values())
        guesses.append({label.casefold() for label, p in scores.items() if p >= least})
    f1 = f1_by_label([example.labels for example in examples], guesses, labels)
    return Agreement(len(examples), fmean(f1.values()), f1)
