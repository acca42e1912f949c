"""The `steerer` command. Each subcommand's module imports what is heavy only when it runs."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

import click

from steerer import __version__
from steerer.cli import audit, chat, judge, rasa, runs, serve
from steerer.types.errors import InputError, SteererError

steerer = click.Group(
    "steerer",
    [chat.command, serve.command, *runs.commands, audit.command, judge.group, rasa.group],
    help="Make any chatbot reply with a chosen emotion or topic.",
    epilog="Each flag can also be set by a variable (--max-tokens by STEERER_MAX_TOKENS), or in "
    "the TOML file that --config names (max_tokens).",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
click.version_option(__version__, message="steerer %(version)s")(steerer)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 2 for wrong input, and 1 for any other failure."""
    for library in ("TRANSFORMERS", "HF_HUB"):
        os.environ.setdefault(f"{library}_VERBOSITY", "error")
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a bot's emoji must not crash an ASCII pipe
    try:
        return steerer.main(argv, "steerer", standalone_mode=False, windows_expand_args=False) or 0
    except click.ClickException as error:
        print(f"steerer: {error.format_message()}", file=sys.stderr)
        return 2
    except SteererError as error:
        print(f"steerer: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except click.Abort:
        return 130
