"""The errors that steerer raises, arranged by what a caller would catch.

No message holds a key or the text of a conversation.
"""

import shlex
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any


class SteererError(Exception):
    """Anything that steerer raises on purpose."""


class InputError(SteererError, ValueError):
    """A message, setting or file is wrong. Trying again will not help."""


class PolicyError(InputError):
    """A policy cannot be read, or cannot be used as asked."""


class UnfitModelError(InputError):
    """A model that transformers may run, and the fast engine cannot."""


class MissingExtraError(SteererError, ImportError):
    """A feature needs packages that the base install leaves out."""


class BackendError(SteererError):
    """The bot could not be reached or gave no answer."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        transient: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.transient = transient
        self.retry_after = retry_after


class BudgetError(SteererError):
    """A call was not made, because the run has spent its budget."""


class BatchError(BackendError):
    """Part of a batch failed. `results` holds each message's reply or error, in order."""

    def __init__(self, message: str, results: list[Any] | None = None) -> None:
        super().__init__(message)
        self.results = results or []


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import into the command that installs what is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{feature} needs the '{extra}' extra ({error.name} is not installed): "
            f"run pip install {shlex.join(_requirements(extra)) or f'.[{extra}] in a clone'}"
        ) from None


def _requirements(extra: str) -> list[str]:
    """What an extra stands for, since no index has steerer itself."""
    from importlib.metadata import PackageNotFoundError, requires

    found = []
    with suppress(PackageNotFoundError):
        for line in requires("steerer") or ():
            name, _, marker = line.partition("; ")
            if marker == f'extra == "{extra}"':
                own = name.startswith("steerer[")
                found += _requirements(name.removeprefix("steerer[")[:-1]) if own else [name]
    return found


@contextmanager
def foreign_errors(name: str) -> Iterator[None]:
    """Turn what a bot, a guard or a model raises into an error that quotes no message."""
    try:
        yield
    except SteererError:
        raise
    except (Exception, SystemExit) as error:
        transient = isinstance(error, ConnectionError | TimeoutError)
        raise BackendError(f"{name} raised {describe(error)}", transient=transient) from error


def describe(error: BaseException) -> str:
    """Name a foreign exception and its place, without its text, which may quote the user."""
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return type(error).__name__ + place


def first_line(error: BaseException) -> str:
    """The first line of a library's explanation."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def cause(error: Exception) -> str:
    """An error for the log, without any text of the conversation."""
    if isinstance(error, TimeoutError):
        return "it took too long"
    return str(error) if isinstance(error, SteererError) else describe(error)
