"""`steerer eval`, `steerer evolve` and `steerer train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import steerer
from steerer.config import Command, flag, flags_of
from steerer.settings import RunSettings, Settings

if TYPE_CHECKING:
    from steerer.learning.learning_run import Learned


def _shared(*repeated: str) -> list[click.Option]:
    parts = ("emotion", "topic", "condition", *repeated)
    return [*flags_of(RunSettings, ["messages", "rule"]), *flags_of(Settings, parts)]


def _keywords(given: dict[str, Any]) -> dict[str, Any]:
    files = [Path(name) for name in given.pop("messages", ())]
    return given | {"messages": files or None, "progress": True}


def evaluate(out: Sequence[str] = (), check: bool = False, **given: Any) -> int:
    """Measure steering on your bot.

    Compare policies on the same messages: do replies land, and stay right?
    """
    from steerer.utils.files import check_writable

    for path in out:
        check_writable(path)
    report = steerer.evaluate(**_keywords(given))
    report.print()
    print(f"Every reply: {report.folder / 'report.html'} and report.json")
    for path in out:
        report.save(path)
    return 3 if check and not report.passed else 0


def evolve(**given: Any) -> None:
    """Search for the instruction that steers your bot best.

    It starts from --policy, else --out, and makes 400 calls, or 150 a condition. Run the same
    command again to resume a stopped search.
    """
    _conclude(steerer.evolve(**_keywords(given)), given["out"])


def train(**given: Any) -> None:
    """Train a generator that writes a prompt for each message.

    PPO adapts the generator --policy, else --out, else the bundled one, in 1,000 calls by default.
    Run the same command again to resume a stopped run.
    """
    _conclude(steerer.train(**_keywords(given)), given["out"])


def _conclude(result: Learned, out: str) -> None:
    """Show what a learner's check found."""
    result.held_out.print(result.conclusion)
    print(f"Saved to {out}" if result.improved else f"{out} keeps the starting policy")
    print(f"Report: {result.held_out.folder / 'report.html'}")


commands = [
    Command(
        "eval",
        evaluate,
        flag("baselines", "Also the plain system prompt and two templates (default: yes)", bool),
        flag("count", "Messages a policy (default: all yours, or 42)", int),
        flag("questions", "Known answers a policy (default: all yours, or 24)", int),
        flag("conversations", "Of ten turns each (default: 1, with no other choice of size)", int),
        flag("check", "Exit with 3 if a policy under test breaks a side condition", bool),
        flag("extra", "hostility, second-opinion, perplexity or coherence", multiple=True),
        flag("out", "A copy of the report, .html or .json", "FILE", multiple=True),
        *_shared("policy"),
    ),
    Command(
        "evolve",
        evolve,
        flag("out", "The policy file to add to", "FILE", required=True),
        flag("method", "racing (the default) or paper"),
        flag("gentle", "Only a system prompt that dictates no words", bool),
        flag("proposer", "A model that suggests wordings", "SPEC"),
        flag("free_text", "No messages: the prompt is the whole input", bool),
        flag("iterations", "Of the paper's method (default: 10)", int),
        *_shared(),
    ),
    Command(
        "train",
        train,
        flag("out", "The generator to write", "FILE", required=True),
        flag("base", "Start anew from a model, such as microsoft/DialoGPT-small", "MODEL"),
        flag("warm_start", "An instruction to imitate first, or none (with --base: small)"),
        flag("reward", "scoreboard (the default), raw, or py:module:function"),
        flag("rate", "PPO's learning rate (default: 0.0003)", float),
        flag("blind", "The generator reads no message", bool),
        *_shared(),
    ),
]
