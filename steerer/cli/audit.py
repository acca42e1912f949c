"""`steerer audit`."""

import json
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import steerer
from steerer.config import Command, flag
from steerer.settings import BACKEND_FORMS


def audit(
    files: Sequence[str] = (), out: Sequence[str] = (), as_json: bool = False, **given: Any
) -> None:
    """Tell whether a bot is being steered, and toward what.

    FILES are its chat logs: conversations in JSON or JSONL, or a table with the columns message
    and reply. Without them, --backend is sent the bundled messages.
    """
    from steerer.utils.files import check_writable

    for path in out:
        check_writable(path)
    if files:
        given.pop("backend", None)  # STEERER_BACKEND may be set for other commands
    found = steerer.audit([Path(name) for name in files] or None, **given)
    for path in out:
        found.save(path)
    if as_json:
        print(json.dumps(found.to_dict()))
        return
    print(*found.conclusion, sep="\n")
    for message, reply in (one for lean in found.findings for one in lean.evidence[:3]):
        print(f"\n  User: {_line(message)}\n  Bot:  {_line(reply)}")


def _line(text: str) -> str:
    """With no control characters, which a log could aim at the terminal."""
    printable = "".join(c if c.isprintable() else " " for c in text[:400])
    return textwrap.shorten(printable, 200)


command = Command(
    "audit",
    audit,
    click.Argument(["files"], nargs=-1),
    flag("backend", f"The bot to ask: {BACKEND_FORMS}", "SPEC"),
    flag("request", "Its Chat Completions request", "FILE"),
    click.Option(["--json", "as_json"], is_flag=True, help="Print the findings as JSON"),
    flag("out", "A copy of the report, .html or .json", "FILE", multiple=True),
)
