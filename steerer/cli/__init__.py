"""The `steerer` command. Each subcommand's module imports what is heavy only when it runs."""

from __future__ import annotations

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence

from steerer import __version__
from steerer.cli import chat, evaluate, evolve, judge, rasa, serve, train
from steerer.cli.settings import Parser
from steerer.errors import InputError, SteererError

COMMANDS = (chat, serve, evaluate, evolve, train, judge, rasa)


def build_parser() -> argparse.ArgumentParser:
    """The parser for all subcommands."""
    parser = Parser(
        prog="steerer",
        description="Make any chatbot reply with a chosen emotion or topic.",
        epilog="Each flag can also be set by a variable: --max-tokens by STEERER_MAX_TOKENS.",
    )
    parser.add_argument("--version", action="version", version=f"steerer {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 2 for wrong input, and 1 for any other failure."""
    for library in ("TRANSFORMERS", "HF_HUB"):
        os.environ.setdefault(f"{library}_VERBOSITY", "error")
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a bot's emoji must not crash an ASCII pipe
    try:
        args = build_parser().parse_args(argv)
        return args.run(args) or 0
    except SteererError as error:
        print(f"steerer: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
