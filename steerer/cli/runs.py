"""Flags that `eval` and the learners share."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steerer.cli import settings
from steerer.resolve import JUDGE_FORMS

if TYPE_CHECKING:
    from steerer.evaluation.lesson import Learned

_NAMES = ("emotion", "topic", "condition", "messages", "request", "judge", "embedder", "tact")


def add_run(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `keywords` reads."""
    settings.add_backend(parser)
    group = parser.add_argument_group("what is measured (the first four may repeat)")
    group.add_argument("--emotion", action="append", help="an emotion, or 'all'")
    group.add_argument("--topic", action="append", help="a topic")
    group.add_argument("--condition", action="append", metavar="TONE", help="any tone or label")
    group.add_argument(
        "--messages",
        action="append",
        type=Path,
        metavar="FILE",
        help="your messages: txt, CSV, TSV or JSONL (default: bundled ones)",
    )
    group.add_argument(
        "--request",
        metavar="FILE",
        help="your bot's system prompt, tools and options, as a Chat Completions request",
    )
    group.add_argument("--judge", metavar="SPEC", help=JUDGE_FORMS)
    group.add_argument("--embedder", metavar="NAME", help="the ONNX model that finds 'on point'")
    group.add_argument(
        "--tact",
        action=argparse.BooleanOptionalAction,
        help="do not steer a user in distress (default: on)",
    )
    group = parser.add_argument_group("the run")
    group.add_argument("--budget", type=int, metavar="CALLS", help="the most calls to make")
    group.add_argument("--seed", type=int, help="for the choice of messages, and local sampling")
    group.add_argument("--concurrency", type=int, metavar="N", help="calls at once (an API: 8)")
    group.add_argument(
        "--run",
        dest="folder",
        metavar="FOLDER",
        help="where replies are kept and reused (default: under steerer-runs)",
    )
    settings.add_generation(parser)


def keywords(args: argparse.Namespace, *more: str) -> dict[str, Any]:
    """The keywords for the Python function, from the shared flags and `more`."""
    given = {
        name: getattr(args, name) for name in (*_NAMES, "budget", "seed", "concurrency", *more)
    }
    given |= {"run": args.folder, "options": settings.generation(args), "progress": True}
    return {name: value for name, value in given.items() if value is not None}


def conclude(result: Learned, out: str) -> None:
    """Show what a learner's check found."""
    result.held_out.print()
    if result.improved:
        print(f"The learned policy beat the starting one on unseen messages. Saved to {out}")
    else:
        print(f"No gain on unseen messages: {result.objection}. {out} keeps the starting policy")
    print(f"Report: {result.held_out.folder / 'report.html'}")
