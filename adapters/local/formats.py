"""Turns a conversation into the tokens that each family of models was trained on."""

import bisect
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

from jinja2 import TemplateError

from steerer.types.errors import InputError, first_line
from steerer.types.messages import Message, as_text, join, newest_turn, split_system
from steerer.utils.text import well_formed

TEMPLATE_OPTIONS = ("tools", "chat_template_kwargs")
# No tokenizer averages more, so longer text is dropped or refused without being tokenized.
_MOST_CHARACTERS_A_TOKEN = 32


class Format(ABC):
    """One model's input format. Special tokens in a user's text always stay text."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer

    @abstractmethod
    def encode(self, system: str, turns: list[Message], options: Mapping[str, Any]) -> list[int]:
        """The tokens of a whole conversation."""

    def fit(
        self, messages: Sequence[Message], options: Mapping[str, Any], room: int, limit: int
    ) -> list[int]:
        """Encode within `room` tokens by dropping the oldest turns.

        The system text and the newest turn are never cut: they may run on to `limit`.
        """
        system, turns = split_system(messages)
        system, turns = (
            well_formed(system),
            [{**t, "content": well_formed(t["content"])} for t in turns],
        )
        newest = newest_turn(turns) or 0
        tails = list(accumulate(len(turn["content"]) for turn in reversed(turns)))[::-1]
        starts = [
            i
            for i in range(newest + 1)
            if (i == 0 or turns[i]["role"] == "user")
            and len(system) + tails[i] <= limit * _MOST_CHARACTERS_A_TOKEN
        ]

        def encode(start: int) -> list[int]:
            return self.encode(system, turns[start:], options)

        if starts:
            ids = encode(starts[0])
            if len(ids) > room and len(starts) > 1:
                first = bisect.bisect_left(
                    starts, True, 1, len(starts) - 1, key=lambda i: len(encode(i)) <= room
                )
                ids = encode(starts[first])
            if len(ids) <= limit:
                return ids
        raise InputError(
            "the newest message, with the system text and the prompt, is longer than "
            f"the {limit} tokens that this model can read"
        )

    def tokens(self, text: str, *, special: bool = False) -> list[int]:
        """A plain text's tokens; with `special`, in the tokenizer's own frame."""
        encoded = self.tokenizer(
            text, add_special_tokens=special, split_special_tokens=True, verbose=False
        )
        return list(encoded["input_ids"])


def _into_turn(system: str, turns: list[Message], index: int) -> list[Message]:
    turn = {**turns[index], "content": join(system, turns[index]["content"])}
    return [*turns[:index], turn, *turns[index + 1 :]]


def _texts(system: str, turns: list[Message]) -> list[Message]:
    """For a model that knows no roles, the system text is joined to the newest turn."""
    return _into_turn(system, turns, newest_turn(turns) or 0)


def _render(tokenizer: Any, **turns: str) -> str:
    messages = [{"role": role, "content": text} for role, text in turns.items()]
    try:
        return str(tokenizer.apply_chat_template(messages, tokenize=False))
    except TemplateError:
        return ""


def _parsed(call: Mapping[str, Any]) -> dict[str, Any]:
    function = dict(call.get("function") or {})
    with suppress(ValueError, TypeError, KeyError):
        function["arguments"] = json.loads(function["arguments"])
    return {**call, "function": function}


class ChatTemplate(Format):
    """The tokenizer's own template. Without a system role, that text opens the first turn."""

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer)
        self._has_system = "Quokka" in _render(tokenizer, system="Quokka", user="Hi")
        self._shows_calls = "tool_calls" in str(tokenizer.chat_template)

    def _with_calls(self, turn: Message) -> Message:
        """Templates take arguments as objects. One that knows no calls gets them as text."""
        if not (calls := [_parsed(call) for call in turn.get("tool_calls") or ()]):
            return turn
        if self._shows_calls:
            return {**turn, "tool_calls": calls}
        written = (f"<tool_call>{json.dumps(call['function'])}</tool_call>" for call in calls)
        return {**turn, "content": join(turn["content"], *written, gap="\n")}

    def encode(self, system: str, turns: list[Message], options: Mapping[str, Any]) -> list[int]:
        turns = list(map(self._with_calls, turns))
        if system and self._has_system:
            turns = [{"role": "system", "content": system}, *turns]
        elif system:
            turns = _into_turn(system, turns, 0)
        try:
            encoded = self.tokenizer.apply_chat_template(
                turns,
                tools=options.get("tools"),
                add_generation_prompt=True,
                sanitize_control_tokens=True,
                tokenizer_kwargs={"verbose": False},
                **options.get("chat_template_kwargs", {}),
            )
        except TemplateError as error:
            reason = first_line(error)
            raise InputError(
                f"the model's chat template refuses these messages: {reason}"
            ) from None
        return list(encoded["input_ids"])


class DialoGPT(Format):
    """Every turn ends with the end-of-text token, and there are no roles."""

    def encode(self, system: str, turns: list[Message], options: Mapping[str, Any]) -> list[int]:
        end = self.tokenizer.eos_token_id
        texts = (turn["content"] for turn in _texts(system, turns))
        return [token for text in texts for token in (*self.tokens(text), end)]


class BlenderBot(Format):
    """A space before the user's turns, and two between turns."""

    def encode(self, system: str, turns: list[Message], options: Mapping[str, Any]) -> list[int]:
        texts = (" " * (t["role"] == "user") + t["content"] for t in _texts(system, turns))
        return [*self.tokens("  ".join(texts)), self.tokenizer.eos_token_id]


class TextToText(Format):
    """Flan-T5 and its like: one string, as for a function."""

    def encode(self, system: str, turns: list[Message], options: Mapping[str, Any]) -> list[int]:
        return self.tokens(as_text(system, turns), special=True)


def format_for(config: Any, tokenizer: Any) -> Format:
    """Choose the format from a model's config and tokenizer."""
    if config.model_type.startswith("blenderbot"):
        return BlenderBot(tokenizer)
    if config.is_encoder_decoder and not _knows_roles(tokenizer):
        return TextToText(tokenizer)
    return causal_format(tokenizer)


def causal_format(tokenizer: Any) -> Format:
    """The format of a model that continues its input."""
    return ChatTemplate(tokenizer) if _knows_roles(tokenizer) else DialoGPT(tokenizer)


def _knows_roles(tokenizer: Any) -> bool:
    """DialoGPT's tokenizer has a template too, but one that is blind to roles."""
    if not tokenizer.chat_template:
        return False
    return _render(tokenizer, user="Hi") != _render(tokenizer, assistant="Hi")
