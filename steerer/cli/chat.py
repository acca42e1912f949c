"""`steerer chat`: one message, a piped one, or a conversation."""

import json
import re
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from steerer.config import Command, flag, flags_of
from steerer.settings import CONDITION, Settings
from steerer.types.errors import InputError, SteererError
from steerer.types.messages import Message, read_conversation
from steerer.types.reply import Reply, Skip

if TYPE_CHECKING:
    from steerer.core import Steerer

_PLAIN = dict.fromkeys(("emotion", "topic", "condition"))
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def talk(
    message: str | None = None,
    system: str = "",
    compare: bool = False,
    json: bool = False,
    **settings: Any,
) -> None:
    """Talk to a steered bot.

    Answer MESSAGE, or standard input. With neither, start a conversation.
    """
    from steerer.core import Steerer

    if message is None and not sys.stdin.isatty():
        message = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace").strip()
    if message is not None:
        read_conversation(message)  # refuse an empty one before a model is loaded
    if compare and not any(map(settings.get, _PLAIN)):
        settings["emotion"] = "joy"
    chat = _Chat(Steerer(**settings), system, compare, json)
    if message is None:
        _converse(chat)
    else:
        chat.answer(message)


command = Command(
    "chat",
    talk,
    click.Argument(["message"], required=False),
    flag("system", "The bot's own system prompt"),
    flag("compare", "Show the plain reply beside the steered one (by default, joy)", bool),
    flag("json", "Print the reply's fields as JSON", bool),
    *flags_of(Settings),
)


def _converse(chat: _Chat) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401  (gives input() line editing)
    print(
        "Ctrl-D ends. /emotion, /topic, /condition and /strength change the steering.",
        file=sys.stderr,
    )
    while True:
        try:
            line = input("you> ").strip()
            command, _, name = line.partition(" ")
            if command.startswith("/") and command[1:] in CONDITION:
                chat.bot.condition = chat.bot.condition.updated(**{command[1:]: name})
            elif line:
                chat.answer(line)
        except EOFError:
            print()
            return
        except KeyboardInterrupt:
            print()
        except SteererError as error:
            print(f"steerer: {error}", file=sys.stderr)


class _Chat:
    """Holds the history, and prints each answer."""

    def __init__(self, bot: Steerer, system: str, compare: bool, as_json: bool) -> None:
        import uuid

        if compare and not bot.backend.repeatable:
            raise InputError("--compare sends each message twice, which this backend forbids")
        self.bot = bot
        self._compare, self._json = compare, as_json
        self._id = uuid.uuid4().hex
        self._history: list[Message] = []
        if system:
            self._history.append({"role": "system", "content": system})

    def answer(self, text: str) -> None:
        messages = [*self._history, {"role": "user", "content": text}]
        if self._json:
            reply = self.bot.chat(messages, conversation_id=self._id)
            fields = reply.to_dict()
            if self._compare:
                fields["plain"] = self.bot.chat(messages, **_PLAIN).to_dict()
            print(json.dumps(fields), flush=True)
        elif self._compare:
            reply = self._side_by_side(messages)
        else:
            with self.bot.stream(messages, conversation_id=self._id) as stream:
                for piece in stream:
                    print(_printable(piece), end="", flush=True)
            print()
            reply = stream.reply
            if reply.blocked or (reply.skipped or "").startswith((Skip.TACT, Skip.UNSAFE)):
                note = "blocked as unsafe" if reply.blocked else f"not steered: {reply.skipped}"
                print(f"({note})", file=sys.stderr)
        self._history = [*messages, {"role": "assistant", "content": reply.text}]

    def _side_by_side(self, messages: list[Message]) -> Reply:
        from rich.console import Console
        from rich.live import Live
        from rich.table import Table
        from rich.text import Text

        table, plain, steered = Table(expand=True), Text(), Text()
        for title in ("plain", f"steered: {self.bot.condition or 'none'}"):
            table.add_column(Text(title), ratio=1, overflow="fold")
        table.add_row(plain, steered)
        console = Console()
        with Live(table, console=console, transient=True):
            for cell, changes in ((plain, _PLAIN), (steered, {"conversation_id": self._id})):
                with self.bot.stream(messages, **changes) as stream:
                    for piece in stream:
                        cell.append(_printable(piece))
        console.print(table)
        reply = stream.reply
        note = f"prompt: {reply.prompt}" if reply.steered else f"not steered: {reply.skipped}"
        console.print(Text(note, style="dim"))
        return reply


def _printable(text: str) -> str:
    """A bot's text, without the control characters by which it could command a terminal."""
    return _CONTROL.sub("", text) if sys.stdout.isatty() else text
