"""Reads what users said and what a bot replied, from its logs."""

from collections.abc import Iterator, Mapping
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from steerer.evaluation.samples import Source, conversation_in, rows_of
from steerer.types.errors import InputError
from steerer.types.messages import Message, read_conversation, text_of
from steerer.utils.tables import Row
from steerer.utils.text import without_thoughts
from steerer.wire.codec import field, objects

REPLY_COLUMNS = (
    *("reply", "response", "answer", "assistant", "bot", "completion", "output", "outputs"),
    *("bot reply", "bot response", "bot message", "assistant message"),
)
_USER_COLUMNS = ("user", "user message", "human", "customer")
_ROLE_COLUMNS = ("role", "speaker", "sender", "from")
_CONVERSATION_COLUMNS = ("conversation id", "session id", "chat id", "thread id", "session")


class Exchange(NamedTuple):
    """A user's message and the bot's reply."""

    message: str
    reply: str


def read_exchanges(source: Source) -> list[Exchange]:
    """Each once, though a log may repeat the history with every request."""
    rows = rows_of(source, (*REPLY_COLUMNS, *_ROLE_COLUMNS))
    talks: dict[object, tuple[str, list[Any]]] = {}
    for number, row in enumerate(rows):
        if (role := row.get(_ROLE_COLUMNS)) and row.get(REPLY_COLUMNS) is None:  # a message a row
            said = {"role": role, "content": row.get(("content", "value", "text", "message"))}
            name = str(row.get(_CONVERSATION_COLUMNS))
            talks.setdefault(name, (row.place, []))[1].append(said)
        else:
            talks[number] = row.place, _talk(row)
    found = [one for place, talk in talks.values() for one in _exchanges(place, talk)]
    if not found:
        raise InputError(
            "there is no reply to a user's message: give conversations with the roles user and "
            "assistant, or the columns message and reply"
        )
    return list(dict.fromkeys(found))


def _talk(row: Row) -> list[Any]:
    asked = conversation_in(row.values) or row.get(_USER_COLUMNS) or []
    talk = asked if isinstance(asked, list) else [{"role": "user", "content": str(asked)}]
    reply = row.get(REPLY_COLUMNS)
    if isinstance(reply, Mapping):  # a Chat Completions body, or a message
        choices = objects((field(reply, "body") or reply).get("choices"))
        reply = (field(choices[0], "message") if choices else reply).get("content")
    return [*talk, {"role": "assistant", "content": reply}] if reply else talk


def _exchanges(place: str, talk: list[Any]) -> Iterator[Exchange]:
    try:
        checked = read_conversation([*conversation_in(talk), {"role": "user", "content": "?"}])
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    spoken = (m for m in checked if m["role"] in ("user", "assistant") and text_of(m).strip())
    turns = [(role, _joined(list(own))) for role, own in groupby(spoken, lambda m: m["role"])]
    for (role, message), (_, reply) in pairwise(turns):
        if role == "user" and (said := without_thoughts(reply)):
            yield Exchange(message, said)


def _joined(messages: list[Message]) -> str:
    return "\n".join(map(text_of, messages))
