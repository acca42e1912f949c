"""`steerer judge train` and `steerer judge test`."""

from dataclasses import asdict
from json import dumps
from typing import TYPE_CHECKING, Any

import click

from steerer.config import Command, flag, listed
from steerer.types.errors import InputError, needs_extra

if TYPE_CHECKING:
    from steerer.judges.labelled import Example


def _examples(file: str, given: dict[str, Any]) -> list[Example]:
    from steerer.judges.labelled import read_labelled

    columns = given.pop("text_column", None), given.pop("label_column", None)
    return read_labelled(file, *columns, given.pop("labels", None))


def train(file: str, out: str, **given: Any) -> None:
    """Train a judge for your own labels, on a CSV, TSV or JSONL file."""
    examples = _examples(file, given)
    with needs_extra("local", "Training a judge"):
        from steerer.judges.training import train_judge
    judge = train_judge(examples, out, progress=True, **given)
    print(f"Saved {len(judge.labels)} labels from {len(examples)} texts. Use --judge {out}")


def measure(file: str, judge: str = "emotion", json: bool = False, **given: Any) -> None:
    """Measure a judge's F1."""
    from steerer.judges.classifier import Classifier
    from steerer.judges.labelled import agreement
    from steerer.registry import resolve_judge

    examples, tested = _examples(file, given), resolve_judge(judge)
    if not isinstance(tested, Classifier):
        raise InputError("only a judge with labels of its own can be tested: a folder or hf:NAME")
    result = agreement(tested, examples)
    if json:
        print(dumps(asdict(result)))
        return
    for label, f1 in result.f1.items():
        print(f"{f1:.3f}  {label}")
    print(f"{result.macro_f1:.3f}  macro-F1 on {result.examples} texts")


_FILE = (
    click.Argument(["file"]),
    flag("text_column", "Default: text, message, ..."),
    flag("label_column", "Default: label, emotion, ..."),
    flag("labels", "Use only these labels", listed, metavar="A,B"),
)
group = click.Group(
    "judge",
    [
        Command(
            "train",
            train,
            *_FILE,
            flag("out", "A new folder", "FOLDER", required=True),
            flag("base", "Default: all-MiniLM-L6-v2", "MODEL"),
            flag("epochs", "Default: 4", int),
            flag("rate", "The learning rate", float),
            flag("seed", "Default: 0", int),
        ),
        Command(
            "test",
            measure,
            *_FILE,
            flag("judge", "A folder or hf:NAME (default: emotion)"),
            flag("json", "Print JSON", bool),
        ),
    ],
    help="Train or test a judge on labelled texts.",
)
