"""Chooses a fixed instruction for a condition and a message."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from steerer.policies.instruction.file import Entry, PolicyFile, TurnPrompt
from steerer.policies.instruction.template import fill, slots
from steerer.types.conditions import Condition, Kind
from steerer.types.errors import PolicyError
from steerer.types.messages import Message, Prompt, join, newest_text

Place = Literal["system", "before", "after", "opening"]

_ASKS = re.compile(
    r"\W*(please )?(who|whose|what|where|which|why|how|when (is|was|did|do|does|will|are|can)"
    r"|(is|are|can|could|do|does|should|will|would) (i|you|it|we|there|my|the)"
    r"|tell|explain|name|list|give|show|write|help)\b",
    re.IGNORECASE,
)


def is_question(text: str) -> bool:
    """Whether a message asks for something: it has a question mark, or opens like a request."""
    return any(mark in text for mark in "?\uff1f\u061f") or bool(_ASKS.match(text))


class InstructionPolicy:
    """Prompts from policy files. For each part of a condition, the first file with it serves."""

    def __init__(self, *files: PolicyFile) -> None:
        self.files = files

    def prompt(self, condition: Condition, messages: Sequence[Message], attempt: int) -> Prompt:
        """Rotate by a hash of the message, so that runs repeat and prompt caches stay warm."""
        text = newest_text(messages)
        fitting = ("any", "question" if is_question(text) else "statement")
        number = zlib.crc32(text.encode(errors="replace")) + attempt
        prompt = Prompt()
        for kind, name in condition.parts.items():
            for entry in self._entries(kind, name)[:1]:
                texts = [entry.system]
                if turns := [turn for turn in entry.turns if turn.when in fitting]:
                    turn = turns[number % len(turns)]
                    texts += [turn.before, turn.after]
                prompt += Prompt(*(fill(text, condition.only(kind)) for text in texts))
        return prompt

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
            raise PolicyError("a policy file holds no opening, so learning cannot start from one")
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
