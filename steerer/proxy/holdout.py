"""Leaves a share of the conversations unsteered, the same ones each time, for comparison."""

import hashlib

from steerer.proxy.stored_turns import Note, note, recall
from steerer.types.messages import text_of
from steerer.types.reply import Skip
from steerer.types.request import Request
from steerer.wire.base import History


def is_held_out(share: float, request: Request, history: History | None) -> bool:
    """By the conversation's id or, where it has none, by its first message."""
    name = request.conversation_id
    if not name and history and history.follows:
        if not history.is_conversation:
            return recall(f"{Skip.HOLDOUT} {history.follows}") is not None
        name = history.follows
    name = name or next((text_of(m) for m in request.conversation if m["role"] == "user"), "")
    digest = hashlib.sha256(name.encode(errors="replace")).digest()
    return int.from_bytes(digest[:4]) < share * 2**32


def keep_out(reply_id: str) -> None:
    """Hold out the request that goes on from this reply too: it will lack the first message."""
    note(f"{Skip.HOLDOUT} {reply_id}", Note(Skip.HOLDOUT, 0))
