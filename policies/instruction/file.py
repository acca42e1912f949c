"""The policy file: readable JSON that holds text and figures, and names no code."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from steerer.types.conditions import SITUATIONS, Condition, Kind, Level, Situation, emotion_named
from steerer.types.errors import PolicyError
from steerer.utils.files import read_versioned, write_file

ANY = "*"
_BROAD = ("any", "statement")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


When = Situation | Literal["any", "statement"]


def broader(situation: When) -> Literal["question", "statement"]:
    """The `when` that serves a situation for which an entry has no turns."""
    asks = situation in (Situation.QUESTION, Situation.PROBLEM, Situation.TEXT)
    return "question" if asks else "statement"


class TurnPrompt(_Strict):
    """Text around the user's newest message, and words with which the reply may open."""

    when: tuple[When, ...] = ("any",)
    strength: Level = "clear"
    before: str = ""
    after: str = ""
    openings: tuple[Annotated[str, Field(pattern=r"\w")], ...] = ()
    preface: bool = False
    """Whether the opening is kept from a bot that may have rules and facts of its own."""
    lead_in: tuple[str, ...] = ()
    """Starts for the sentence after the opening, of which one turns the bot to the message."""

    @field_validator("lead_in", mode="before")
    @classmethod
    def _listed(cls, lead_in: object) -> object:
        return [lead_in] if isinstance(lead_in, str) else lead_in

    @field_validator("when", mode="before")
    @classmethod
    def _known(cls, when: object) -> object:
        names, known = when if isinstance(when, list | tuple) else [when], (*SITUATIONS, *_BROAD)
        if not names or any(name not in known for name in names):
            raise ValueError(f"needs one or more of: {', '.join(known)}")
        return names

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if not ((self.before + self.after).strip() or self.openings):
            raise ValueError('needs "before", "after" or "openings"')
        return self


class Entry(_Strict):
    """The prompts for one condition: `system` always, and one of the `turns` that fit."""

    system: str = ""
    turns: tuple[TurnPrompt, ...] = ()
    emphasis: tuple[str, ...] = ()
    """Sentences of which one follows the opening at an intense strength."""
    system_only: str = ""
    """Used in place of all that where only the system message may change, or no opening can be."""
    record: dict[str, Any] = {}
    """How the entry was made and what it scored. It has no effect on replies."""

    @property
    def first_words(self) -> list[str]:
        """Every opening and emphasis."""
        return [*(opening for turn in self.turns for opening in turn.openings), *self.emphasis]

    @property
    def reads_situation(self) -> bool:
        """Whether the choice among the turns depends on the message."""
        return any("any" not in turn.when for turn in self.turns)

    @model_validator(mode="after")
    def _always_has_a_prompt(self) -> Self:
        served = {when for turn in self.turns for when in turn.when}
        missing = [s for s in SITUATIONS if served.isdisjoint((s, broader(s), "any"))]
        if missing and not self.system.strip():
            raise ValueError(f'needs "system", or "turns" for every situation, {missing[0]} too')
        return self


class PolicyFile(_Strict):
    """Entries by condition. The key "*" covers every other condition of its kind."""

    format: Literal["steerer-policy"] = "steerer-policy"
    version: Literal[1, 2] = 2
    emotions: dict[str, Entry] = {}
    topics: dict[str, Entry] = {}
    tones: dict[str, Entry] = {}

    @field_validator("version")
    @classmethod
    def _newest(cls, version: int) -> int:
        return 2  # which only added keys

    @field_validator("emotions")
    @classmethod
    def _known_emotions(cls, entries: dict[str, Entry]) -> dict[str, Entry]:
        return _rekeyed(entries, [key if key == ANY else emotion_named(key) for key in entries])

    @field_validator("topics", "tones")
    @classmethod
    def _any_case(cls, entries: dict[str, Entry]) -> dict[str, Entry]:
        return _rekeyed(entries, [" ".join(key.casefold().split()) for key in entries])

    @property
    def entries(self) -> list[Entry]:
        """The entries of every kind."""
        return [*self.emotions.values(), *self.topics.values(), *self.tones.values()]

    def entry(self, kind: Kind, name: str) -> Entry | None:
        """The entry that serves a condition, if this file has one."""
        entries: dict[str, Entry] = getattr(self, f"{kind}s")
        return entries.get(name.casefold()) or entries.get(ANY)

    def has(self, condition: Condition) -> bool:
        """Whether a condition of one part has an entry of its own."""
        ((kind, name),) = condition.parts.items()
        return name.casefold() in getattr(self, f"{kind}s")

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
