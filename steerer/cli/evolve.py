"""`steerer evolve`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from steerer.cli import runs

if TYPE_CHECKING:
    from steerer.cli.settings import Commands


def register(commands: Commands) -> None:
    """Add the command."""
    parser = commands.add_parser(
        "evolve",
        help="search for the instruction that steers your bot best",
        description="Evolve a policy (150 calls a condition by default), and check it on unseen "
        "messages. Run the same command again to resume a stopped search.",
    )
    runs.add_run(parser)
    parser.add_argument("--out", required=True, metavar="FILE", help="the policy file to add to")
    parser.add_argument("--policy", help="where to start (default: --out, else instruction)")
    parser.add_argument("--template", help="start from your own prompt, before the message")
    parser.add_argument("--method", choices=("racing", "paper"), help="default: racing")
    parser.add_argument(
        "--gentle", action="store_true", help="only a system prompt that dictates no words"
    )
    parser.add_argument("--safety", action="store_true", help="count unsafe replies against it")
    parser.add_argument("--proposer", metavar="SPEC", help="a model that suggests wordings")
    parser.add_argument(
        "--free-text", action="store_true", help="no messages: the prompt is the whole input"
    )
    parser.add_argument("--iterations", type=int, metavar="N", help="of the paper's method (10)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from steerer.policies.instruction import Instruction
    from steerer.policies.instruction.evolution import evolve

    if args.template is not None:
        args.policy = Instruction(args.template, "before")
    own = ("out", "policy", "method", "gentle", "safety", "proposer", "free_text", "iterations")
    runs.conclude(evolve(args.backend, **runs.keywords(args, *own)), args.out)
