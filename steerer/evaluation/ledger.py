"""A run's folder: what was paid for, and what came back. Only its owner can read it."""

import hashlib
import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path

from steerer.types.errors import InputError
from steerer.types.reply import Completion, Usage

RUNS = Path("steerer-runs")
VERSION = 1
_FINISHED = "finished"
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, completion TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS spent (calls, input_tokens, output_tokens);
INSERT INTO spent SELECT 0, 0, 0 WHERE NOT EXISTS (SELECT * FROM spent);
PRAGMA user_version = {VERSION};
"""


def digest(value: object) -> str:
    """A hash of anything that JSON or `repr` can write."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()


def run_folder(command: str, settings: object) -> Path:
    """The unfinished run with these settings, or else a new folder.

    A finished run is never reused unasked: the bot behind the same name may have changed since.
    """
    name = f"{command}-{digest(settings)[:8]}"
    folders = (RUNS / (name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(folder for folder in folders if not (folder / _FINISHED).exists())


class Ledger:
    """The calls and tokens that a run has spent, and its replies by key. Threads may share it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.budget: int | None = None
        """The most calls, for the bot and any other model together."""
        self._lock = threading.Lock()
        path = folder / "calls.sqlite"
        with self._errors():
            if not folder.exists():
                folder.mkdir(0o700, parents=True)
                (folder / ".gitignore").write_text("*\n")
            os.close(os.open(path, os.O_CREAT, 0o600))
            self._db = sqlite3.connect(path, timeout=60, check_same_thread=False)
            if self._db.execute("PRAGMA user_version").fetchone()[0] > VERSION:
                raise InputError(f"{folder} was written by a later release: upgrade steerer")
            self._db.executescript(_SCHEMA)

    @property
    def calls(self) -> int:
        """Every attempt so far, those of earlier starts and those that failed included."""
        with self._errors():
            return int(self._db.execute("SELECT calls FROM spent").fetchone()[0])

    @property
    def usage(self) -> Usage:
        """The tokens of every answer so far."""
        with self._errors():
            return Usage(*self._db.execute("SELECT * FROM spent").fetchone()[1:])

    def charge(self, calls: int) -> int:
        """Record up to `calls` attempts before they are made, and return how many are allowed."""
        with self._errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if self.budget is not None:
                (spent,) = self._db.execute("SELECT calls FROM spent").fetchone()
                calls = max(0, min(calls, self.budget - spent))
            self._db.execute("UPDATE spent SET calls = calls + ?", (calls,))
        return calls

    def get(self, key: str) -> Completion | None:
        """The stored answer, if there is one."""
        with self._errors():
            row = self._db.execute(
                "SELECT completion FROM replies WHERE key = ?", (key,)
            ).fetchone()
        if row is None:
            return None
        fields = json.loads(row[0])
        fields.update({name: tuple(v) for name, v in fields.items() if isinstance(v, list)})
        fields["usage"] = fields["usage"] and Usage(**fields["usage"])
        return Completion(**fields)

    def put(self, answers: Mapping[str, Completion]) -> None:
        """Store answers, and count their tokens."""
        rows = [(key, json.dumps(asdict(replace(c, raw=None)))) for key, c in answers.items()]
        used = sum((c.usage or Usage() for c in answers.values()), Usage())
        with self._errors(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?)", rows)
            self._db.execute(
                "UPDATE spent SET input_tokens = input_tokens + ?,"
                " output_tokens = output_tokens + ?",
                (used.input_tokens, used.output_tokens),
            )

    def finish(self) -> None:
        """Mark the run as complete, so that the same command starts a new one."""
        with self._errors():
            (self.folder / _FINISHED).touch()

    def close(self) -> None:
        """Close the file."""
        with self._errors():
            self._db.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (OSError, sqlite3.Error) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"cannot use the run folder {self.folder}: {reason}") from None
