"""Chooses a fixed instruction for a condition and a message."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from steerer.policies.instruction.choice import choose
from steerer.policies.instruction.file import Entry, PolicyFile, TurnPrompt
from steerer.policies.instruction.history import without_opening
from steerer.policies.instruction.template import fill, slots
from steerer.types.conditions import Condition, Kind
from steerer.types.errors import PolicyError
from steerer.types.messages import Message, Prompt, join, newest_text, with_replies_edited

Place = Literal["system", "before", "after", "opening"]


class InstructionPolicy:
    """Prompts from policy files. For each part of a condition, the first file with it serves."""

    def __init__(self, *files: PolicyFile, adapts: bool = True) -> None:
        self.files, self.adapts = files, adapts
        entries = [entry for file in files for entry in file.entries]
        self.reads_situation = any(entry.reads_situation for entry in entries)
        self._openings = {opening for entry in entries for opening in entry.first_words}

    def prompt(self, condition: Condition, messages: Sequence[Message], attempt: int) -> Prompt:
        """Rotate by a hash of the message, so that runs repeat and prompt caches stay warm."""
        number = zlib.crc32(newest_text(messages).encode(errors="replace")) + attempt
        prompt = Prompt()
        for kind, name in condition.parts.items():
            part = condition.only(kind)
            for entry in self._entries(kind, name)[:1]:
                # A reply has room for one opening.
                own = choose(entry, part, messages, number, may_open=not prompt.first_words)
                prompt += Prompt(self.system_prompt(part)) if own is None else own
        return prompt

    def history(self, condition: Condition, messages: Sequence[Message]) -> Sequence[Message]:
        """The conversation without the openings that this policy gave to earlier replies."""
        if not self._openings or all(message["role"] != "assistant" for message in messages):
            return messages
        known = self._openings | {
            fill(opening, condition.only(kind))
            for kind, name in condition.parts.items()
            for entry in self._entries(kind, name)[:1]
            for opening in entry.first_words
        }
        return with_replies_edited(messages, lambda reply: without_opening(reply, known))

    def system_prompt(self, condition: Condition) -> str:
        """The form that needs the system message alone."""
        texts = []
        for kind, name in condition.parts.items():
            forms = (
                e.system_only or ("" if e.turns else e.system) for e in self._entries(kind, name)
            )
            texts.append(fill(next(filter(None, forms), ""), condition.only(kind)))
        return join(*texts, gap=" ")

    def entry(self, condition: Condition) -> Entry | None:
        """The entry that serves a condition of one part."""
        return next(iter(self._entries(*next(iter(condition.parts.items())))), None)

    def _entries(self, kind: Kind, name: str) -> list[Entry]:
        return [entry for file in self.files if (entry := file.entry(kind, name))]


@dataclass(frozen=True)
class Instruction:
    """The user's own template, in one of the places that a `Prompt` has."""

    template: str
    place: Place = "system"

    def __post_init__(self) -> None:
        if self.place not in get_args(Place):
            raise PolicyError(f"the place must be one of: {', '.join(get_args(Place))}")
        if not self.template.strip():
            raise PolicyError("the template is empty")

    def prompt(self, condition: Condition, messages: Sequence[Message], attempt: int) -> Prompt:
        """The filled template, whatever the message."""
        return Prompt(**{self.place: self._filled(condition)})

    def entry(self, condition: Condition) -> Entry:
        """The template as a policy file's entry."""
        self._filled(condition)  # refuses slots that do not fit
        if self.place == "opening":
            return Entry(turns=(TurnPrompt(openings=(self.template,)),))
        if self.place == "system":
            return Entry(system=self.template)
        return Entry(turns=(TurnPrompt.model_validate({self.place: self.template}),))

    def system_prompt(self, condition: Condition) -> str:
        """The filled template, as an instruction."""
        return str(self.prompt(condition, [], 0).dictated())

    def _filled(self, condition: Condition) -> str:
        """A template with slots must have a slot for each part of the condition."""
        used = slots(self.template)
        text = fill(self.template, condition)
        if "adjective" in used:
            used.add("emotion" if condition.emotion else "tone")
        if used and "condition" not in used and (missing := condition.parts.keys() - used):
            raise PolicyError(
                f"the template needs {{{min(missing)}}} or {{condition}} for this call"
            )
        return text


def entries_of(policy: object, conditions: Sequence[Condition]) -> dict[Condition, Entry]:
    """Each condition's entry, for a learner to start from."""
    entries = {
        condition: policy.entry(condition)
        for condition in conditions
        if isinstance(policy, Instruction | InstructionPolicy)
    }
    if not entries or None in entries.values():
        raise PolicyError("learning starts from an instruction: a template, a file, or 'plain'")
    return {condition: entry for condition, entry in entries.items() if entry}
