"""Every setting, defined once. Keywords, flags, variables and the TOML file all come from here."""

import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

from steerer.types.conditions import DEFAULT_STRENGTH, Condition
from steerer.types.errors import InputError
from steerer.types.protocols import BackendLike, PolicyLike

DEFAULT_BACKEND = "onnx:HuggingFaceTB/SmolLM2-360M-Instruct"
BACKEND_FORMS = (
    "hf:NAME_OR_FOLDER, onnx:NAME_OR_FOLDER, openai:MODEL, rasa:URL, ray:SPEC, py:module:function"
)
JUDGE_FORMS = (
    "reply, llm:SPEC, emotion, FOLDER, hf:NAME, topics[:FILE], entailment[:NAME], "
    "py:module:function"
)
SAFETY_FORMS = "onnx:NAME, hf:NAME, openai[:MODEL], py:module:function"
FALLBACK = "Sorry, I can't give you that reply."
THRESHOLD = 0.5
MOST_ATTEMPTS = 10
PREFILL: dict[str, dict[str, bool] | None] = {
    "ollama": {},
    "llama-server": {},
    "vllm": {"continue_final_message": True, "add_generation_prompt": False},
    "off": None,
}
"""What each server needs in order to continue a last message from the assistant."""

_PATH = re.compile(r'[^."\n]{1,100}(\.[^."\n]{1,100}){0,20}')

Check = Callable[[str], object]

CONDITION = ("emotion", "topic", "condition", "strength")
SAMPLING = ("max_tokens", "temperature", "top_p")


def setting[T](default: T, help: str, takes: type | str = "TEXT") -> T:
    """A documented field. `takes` is its flag's type, or a placeholder for text."""
    return field(default=default, metadata={"help": help, "takes": takes})


@dataclass(frozen=True)
class Settings:
    """How a bot is steered. Building it checks the values, and loads nothing."""

    backend: BackendLike = setting(DEFAULT_BACKEND, f"The bot: {BACKEND_FORMS}", "SPEC")
    _: KW_ONLY
    emotion: str | None = setting(None, "One of the 27, such as joy, or auto")
    topic: str | None = setting(None, "Any topic, such as sports")
    condition: str | None = setting(None, "Any other tone", "TONE")
    strength: float | None = setting(
        None, f"0 is unsteered, 1 is strongest (default: {DEFAULT_STRENGTH})", float
    )
    policy: PolicyLike = setting("instruction", "A bundled name or a file")
    template: str | None = setting(None, "Your own prompt, with {condition}")
    place: str | None = setting(None, "The template's: system, before, after or opening")
    prefill: str | None = setting(None, f"Begin replies for: {', '.join(PREFILL)}", "SERVER")
    field: str | None = setting(None, "The one text to steer in a JSON reply", "PATH")
    auto_table: object = setting(None, "Each feeling's answer, for auto", "FILE")
    judge: object = setting(None, f"Scores replies: {JUDGE_FORMS}", "SPEC")
    attempts: int = setting(1, "The most calls for one reply", int)
    tact: bool | Check = setting(True, "Do not steer a user in distress", bool)
    safety: bool | str | Check | None = setting(None, "Check each reply with a classifier", bool)
    safety_classifier: str | None = setting(None, f"Safety, by: {SAFETY_FORMS}", "SPEC")
    safety_threshold: float | None = setting(
        None, f"The score that is unsafe (default: {THRESHOLD})", float
    )
    safety_fallback: str | None = setting(None, "Said in place of an unsafe reply")
    tag: bool | str | None = setting(None, "Say what was steered to", bool)
    tag_format: str | None = setting(None, "The tag, such as '[{condition}] '")
    max_tokens: int | None = setting(None, "The reply's greatest length", int)
    temperature: float | None = setting(None, "0 is greedy", float)
    top_p: float | None = setting(None, "Nucleus sampling", float)
    options: Mapping[str, Any] | None = setting(
        None, "Any other option for the backend, such as seed=1", dict
    )

    def __post_init__(self) -> None:
        threshold, fallback, path = self.safety_threshold, self.safety_fallback, self.field
        if type(self.attempts) is not int or not 1 <= self.attempts <= MOST_ATTEMPTS:
            raise InputError(f"attempts must be a whole number from 1 to {MOST_ATTEMPTS}")
        if self.template is not None and self.policy != "instruction":
            raise InputError("give a policy or a template, not both")
        if self.place and self.template is None:
            raise InputError("place says where a template goes; give one")
        if not (path is None or (isinstance(path, str) and _PATH.fullmatch(path))):
            raise InputError("field is a dotted path, such as message or answer.text")
        if self.prefill not in (None, *PREFILL):
            raise InputError(f"prefill is one of: {', '.join(PREFILL)}")
        if not (isinstance(self.tact, bool | None) or callable(self.tact)):
            raise InputError("tact is True, False, or a function that takes the user's text")
        if not isinstance(self.options, Mapping | None):
            raise InputError("options must give each name its value")
        switched = self.safety is not None or self.safety_classifier
        if (threshold, fallback) != (None, None) and not switched:
            raise InputError("a safety threshold or fallback needs safety turned on")
        if not (threshold is None or (isinstance(threshold, int | float) and 0 < threshold <= 1)):
            raise InputError("the safety threshold must be above 0 and at most 1")
        if not (fallback is None or (isinstance(fallback, str) and fallback.strip())):
            raise InputError("the safety fallback must be a text that is not empty")

    def toward(self) -> Condition:
        """What replies are steered toward."""
        return Condition().updated(**{name: getattr(self, name) for name in CONDITION})

    def generation(self) -> dict[str, Any]:
        """The options for the backend."""
        named = {name: value for name in SAMPLING if (value := getattr(self, name)) is not None}
        return {**(self.options or {}), **named}


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """What `eval` and the learners measure on, how they spend calls, and where they keep them."""

    messages: Any = setting(None, "Yours: txt, CSV, TSV or JSONL", "FILE")
    request: Any = setting(None, "Your bot's Chat Completions request", "FILE")
    budget: int | None = setting(None, "The most calls to make", int)
    seed: int = setting(0, "For the choice of messages, and local sampling", int)
    concurrency: int | None = setting(None, "Calls at once (an API: 8)", int)
    rule: Any = setting(
        None, "What a reply must match; !PATTERN forbids; or py:module:function", "PATTERN"
    )
    run: Any = setting(None, "Where replies are kept and reused", "FOLDER")
    progress: bool = False

    def __post_init__(self) -> None:
        if self.concurrency is not None and self.concurrency < 1:
            raise InputError("concurrency must be at least 1")


SETTINGS = {each.name: each for each in fields(Settings)}
