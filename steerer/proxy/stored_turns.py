"""The proxy's memory, for an API that keeps the conversation itself and gets only what is new."""

import functools
import hashlib
import os
import sqlite3
from typing import NamedTuple

from steerer.utils.machine import SHARED_FOLDER

_KEPT = 100_000


class Note(NamedTuple):
    """Why a reply was not steered, and how many turns ago."""

    reason: str
    turns: int


@functools.cache
def _database(pid: int) -> sqlite3.Connection:
    """Workers share it. It holds hashes of ids and reasons, and no text."""
    folder = os.environ.get(SHARED_FOLDER)
    path = os.path.join(folder, "turns.sqlite") if folder else ":memory:"
    database = sqlite3.connect(path, autocommit=True, check_same_thread=False, cached_statements=0)
    database.execute("PRAGMA synchronous = OFF")
    database.execute("CREATE TABLE IF NOT EXISTS seen (id BLOB UNIQUE, reason TEXT, turns INTEGER)")
    return database


def _key(name: str) -> bytes:
    return hashlib.sha256(name.encode(errors="replace")).digest()


def recall(name: str) -> Note | None:
    """What was noted for the response or the conversation with this id."""
    query = "SELECT reason, turns FROM seen WHERE id = ?"
    rows = _database(os.getpid()).execute(query, [_key(name)]).fetchall()
    return Note(*rows[0]) if rows else None


def note(name: str, noted: Note | None) -> None:
    """Remember it for the calls that follow. None forgets what the id had."""
    database = _database(os.getpid())
    if noted is None:
        if recall(name):
            database.execute("DELETE FROM seen WHERE id = ?", [_key(name)])
        return
    database.execute("REPLACE INTO seen VALUES (?, ?, ?)", [_key(name), *noted])
    database.execute("DELETE FROM seen WHERE rowid <= last_insert_rowid() - ?", [_KEPT])
