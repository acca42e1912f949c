"""`steerer judge train` and `steerer judge test`."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from typing import TYPE_CHECKING

from steerer.errors import InputError, needs_extra

if TYPE_CHECKING:
    from steerer.cli.settings import Commands
    from steerer.judges.labelled import Example


def register(commands: Commands) -> None:
    """Add the command."""
    parser = commands.add_parser("judge", help="train or test a judge on labelled texts")
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    training = actions.add_parser("train", help="train a judge for your own labels")
    testing = actions.add_parser("test", help="measure a judge's F1")
    for action in (training, testing):
        action.add_argument("file", metavar="FILE", help="texts and labels: CSV, TSV or JSONL")
        action.add_argument("--text-column", metavar="NAME", help="default: text, message, ...")
        action.add_argument("--label-column", metavar="NAME", help="default: label, emotion, ...")
        action.add_argument("--labels", metavar="A,B", help="use only these labels")

    training.add_argument("--out", required=True, metavar="FOLDER", help="a new folder")
    training.add_argument("--base", metavar="MODEL", help="default: all-MiniLM-L6-v2")
    training.add_argument("--epochs", type=int, metavar="N")
    training.add_argument("--rate", type=float, help="the learning rate")
    training.add_argument("--seed", type=int)
    training.set_defaults(run=train)

    testing.add_argument("--judge", default="emotion", help="a folder or hf:NAME (default: ours)")
    testing.add_argument("--json", action="store_true", help="print JSON")
    testing.set_defaults(run=test)


def _examples(args: argparse.Namespace) -> list[Example]:
    from steerer.judges.labelled import read_labelled

    only = args.labels and [label.strip() for label in args.labels.split(",")]
    return read_labelled(args.file, args.text_column, args.label_column, only)


def train(args: argparse.Namespace) -> None:
    """Train a judge."""
    examples = _examples(args)
    with needs_extra("local", "Training a judge"):
        from steerer.judges.training import train_judge
    given = {
        k: v for k in ("base", "epochs", "rate", "seed") if (v := getattr(args, k)) is not None
    }
    judge = train_judge(examples, args.out, progress=True, **given)
    print(f"Saved {len(judge.labels)} labels from {len(examples)} texts. Use --judge {args.out}")


def test(args: argparse.Namespace) -> None:
    """Test a judge."""
    from steerer.judges.classifier import Classifier
    from steerer.judges.labelled import agreement
    from steerer.judges.resolve import resolve_judge

    examples, judge = _examples(args), resolve_judge(args.judge)
    if not isinstance(judge, Classifier):
        raise InputError("only a judge with labels of its own can be tested: a folder or hf:NAME")
    result = agreement(judge, examples)
    if args.json:
        print(json.dumps(asdict(result)))
        return
    for label, f1 in result.f1.items():
        print(f"{f1:.3f}  {label}")
    print(f"{result.macro_f1:.3f}  macro-F1 on {result.examples} texts")
