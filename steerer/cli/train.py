"""`steerer train`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from steerer.cli import runs

if TYPE_CHECKING:
    from steerer.cli.settings import Commands


def register(commands: Commands) -> None:
    """Add the command."""
    parser = commands.add_parser(
        "train",
        help="train a generator that writes a prompt for each message",
        description="Train a prompt generator with PPO (1,000 calls by default), and check it on "
        "unseen messages. Run the same command again to resume a stopped run.",
    )
    runs.add_run(parser)
    parser.add_argument("--out", required=True, metavar="FILE", help="the generator to write")
    parser.add_argument("--policy", help="the generator to adapt (default: --out, else generator)")
    parser.add_argument(
        "--base", metavar="MODEL", help="start anew from a model, such as microsoft/DialoGPT-small"
    )
    parser.add_argument(
        "--warm-start",
        metavar="POLICY",
        help="an instruction to imitate first, or none (default: small with --base, else none)",
    )
    parser.add_argument("--reward", help="scoreboard (the default), raw, or py:module:function")
    parser.add_argument("--rate", type=float, help="PPO's learning rate (default: 0.0003)")
    parser.add_argument("--blind", action="store_true", help="the generator reads no message")
    parser.add_argument("--safety", action="store_true", help="count unsafe replies against it")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from steerer.policies.generator import train

    own = ("out", "policy", "base", "warm_start", "reward", "rate", "blind", "safety")
    runs.conclude(train(args.backend, **runs.keywords(args, *own)), args.out)
