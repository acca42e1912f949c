"""The policy file: readable JSON that holds text and figures, and names no code."""

import os
from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from steerer.types.conditions import Condition, Kind, emotion_named
from steerer.types.errors import PolicyError
from steerer.utils.files import read_versioned, write_file

ANY = "*"


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class TurnPrompt(_Strict):
    """Text around the user's newest message."""

    before: str = ""
    after: str = ""
    when: Literal["any", "question", "statement"] = "any"

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if not (self.before + self.after).strip():
            raise ValueError('needs "before" or "after"')
        return self


class Entry(_Strict):
    """The prompts for one condition: `system` always, and one of the `turns` that fit."""

    system: str = ""
    turns: tuple[TurnPrompt, ...] = ()
    system_only: str = ""
    """Used in place of both where only the system message may change."""
    record: dict[str, Any] = {}
    """How the entry was made and what it scored. It has no effect on replies."""

    @model_validator(mode="after")
    def _always_has_a_prompt(self) -> Self:
        served = {turn.when for turn in self.turns}
        if not (self.system.strip() or "any" in served or len(served) == 2):
            raise ValueError('needs "system", or "turns" for both questions and statements')
        return self


class PolicyFile(_Strict):
    """Entries by condition. The key "*" covers every other condition of its kind."""

    format: Literal["steerer-policy"] = "steerer-policy"
    version: Literal[1] = 1
    emotions: dict[str, Entry] = {}
    topics: dict[str, Entry] = {}
    tones: dict[str, Entry] = {}

    @field_validator("emotions")
    @classmethod
    def _known_emotions(cls, entries: dict[str, Entry]) -> dict[str, Entry]:
        return _rekeyed(entries, [key if key == ANY else emotion_named(key) for key in entries])

    @field_validator("topics", "tones")
    @classmethod
    def _any_case(cls, entries: dict[str, Entry]) -> dict[str, Entry]:
        return _rekeyed(entries, [" ".join(key.casefold().split()) for key in entries])

    def entry(self, kind: Kind, name: str) -> Entry | None:
        """The entry that serves a condition, if this file has one."""
        entries: dict[str, Entry] = getattr(self, f"{kind}s")
        return entries.get(name.casefold()) or entries.get(ANY)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file in one step."""
        head = f'{{\n  "format": "{self.format}",\n  "version": {self.version}'
        body = self.model_dump_json(indent=2, exclude_defaults=True).removeprefix("{")
        write_file(path, head + ("," if body != "}" else "\n") + body + "\n")


def _rekeyed(entries: dict[str, Entry], keys: list[str]) -> dict[str, Entry]:
    if len(set(keys)) < len(keys):
        raise ValueError(f"{max(keys, key=keys.count)!r} has more than one entry")
    return dict(zip(keys, entries.values(), strict=True))


def policy_file(entries: Mapping[Condition, Entry], base: PolicyFile | None = None) -> PolicyFile:
    """`base`, or an empty file, with `entries` added. Each condition has one part."""
    base = base or PolicyFile()
    sections: dict[str, Any] = {f"{k}s": dict(getattr(base, f"{k}s")) for k in get_args(Kind)}
    for condition, entry in entries.items():
        ((kind, name),) = condition.parts.items()
        sections[f"{kind}s"][name.casefold()] = entry
    return PolicyFile(**sections)


def read_policy(path: str | os.PathLike[str]) -> PolicyFile:
    """Read and check a policy file."""
    return read_versioned(path, PolicyFile, PolicyError)
