"""`steerer eval`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from steerer.cli import runs

if TYPE_CHECKING:
    from steerer.cli.settings import Commands


def register(commands: Commands) -> None:
    """Add the command."""
    parser = commands.add_parser(
        "eval",
        help="measure steering on your bot",
        description="Compare policies on the same messages: do replies land, and stay right?",
    )
    runs.add_run(parser)
    parser.add_argument(
        "--policy", action="append", help="a name or file; may repeat (default: instruction)"
    )
    parser.add_argument(
        "--baselines",
        action=argparse.BooleanOptionalAction,
        help="also the plain system prompt and the two templates (default: yes)",
    )
    parser.add_argument(
        "--count", type=int, metavar="N", help="messages a policy (default: all yours, or 42)"
    )
    parser.add_argument(
        "--questions", type=int, metavar="N", help="known answers a policy (all yours, or 24)"
    )
    parser.add_argument(
        "--extra",
        action="append",
        metavar="MEASURE",
        help="hostility, second-opinion, perplexity or coherence; may repeat",
    )
    parser.add_argument(
        "--out", action="append", metavar="FILE", help="a copy of the report, .html or .json"
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from steerer.evaluation import evaluate

    own = ("policy", "baselines", "count", "questions", "extra")
    report = evaluate(args.backend, **runs.keywords(args, *own))
    report.print()
    print(f"Every reply: {report.folder / 'report.html'} and report.json")
    for path in args.out or ():
        report.save(path)
