"""The requests that no prompt may enter, and those whose reply may not be begun."""

import re
from collections.abc import Mapping
from typing import Any

from steerer.types.messages import has_thoughts, newest_text, newest_turn, system_text, text_of
from steerer.types.reply import Skip
from steerer.types.request import Request

# How vLLM and llama.cpp are asked for a fixed shape.
_GRAMMAR_OPTIONS = (
    *("structured_outputs", "json_schema", "grammar"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
)


_TOOLS_OR_THOUGHTS = ("tools", "functions", "reasoning_effort", "reasoning", "thinking", "think")


_ANSWER = r"\b(?<!never )(?<!not )(?<!n't )(?:answer|reply|respond|return|output)s?\b[^.\n]{0,40}"
_ASKS_DATA = re.compile(rf"{_ANSWER}\b(?:json|yaml|xml|csv)\b|\b(?:json|yaml) only\b", re.I)
_ASKS_SENTINEL = re.compile(rf"(?i:{_ANSWER})\b[A-Z]+(?:_[A-Z]+)+\b")
_READ = 20_000  # characters, at each end of a text


def options_of(request: Request) -> Mapping[str, Any]:
    """The request's options, with those in the OpenAI SDK's `extra_body`."""
    extra = request.options.get("extra_body")
    return {**request.options, **extra} if isinstance(extra, Mapping) else request.options


def _says(pattern: re.Pattern[str], text: str) -> bool:
    return bool(pattern.search(text[:_READ]) or pattern.search(text[_READ:][-_READ:]))


def asks_for_data(request: Request) -> bool:
    """Whether JSON or the like is asked for in English words."""
    texts = system_text(request.conversation), newest_text(request.conversation)
    return any(_says(_ASKS_DATA, text) for text in texts)


def may_open(request: Request) -> bool:
    """A bot that is told how to begin calls no tool, and gives no sentinel such as NO_REPLY."""
    options = options_of(request)
    tools = options.get("tools") or options.get("functions")
    if request.json_field and isinstance(tools, list):
        tools = len(tools) > len(request.json_field.tools)
    return not (tools or _says(_ASKS_SENTINEL, system_text(request.conversation)))


def continues(request: Request) -> bool:
    """Whether the caller has begun the reply."""
    return any(message["role"] == "assistant" for message in request.conversation[-1:])


def may_begin(request: Request) -> bool:
    """A reply that has begun can no longer be a tool call, or open with a thought."""
    options = options_of(request)
    template = options.get("chat_template_kwargs")
    if isinstance(template, Mapping) and template.get("enable_thinking"):
        return False
    asked = any(options.get(name) not in (None, False, [], "none") for name in _TOOLS_OR_THOUGHTS)
    return not asked and request.conversation[-1]["role"] == "user"


def reason_to_skip(request: Request) -> Skip | None:
    """Why the request must go through as it is: steering would break a program that reads it."""
    if not request.condition:
        return Skip.NO_CONDITION
    options = options_of(request)
    turn = request.conversation[newest_turn(request.conversation) or 0 :]
    # A turn that paused after a thought must go on under the prompt that it began with.
    if continues(request) and not any(map(has_thoughts, turn)):
        data = text_of(turn[-1]).lstrip().startswith(("{", "["))
        return Skip.STRUCTURED_OUTPUT if data else Skip.CONTINUATION
    shape, field = options.get("response_format"), request.json_field
    shaped = shape and not (isinstance(shape, Mapping) and shape.get("type") == "text")
    if not field and (shaped or any(map(options.get, _GRAMMAR_OPTIONS))):
        return Skip.STRUCTURED_OUTPUT
    choice = options.get("tool_choice") or options.get("function_call")
    if isinstance(choice, Mapping):
        allowed = choice.get("allowed_tools")
        mode = (allowed if isinstance(allowed, Mapping) else choice).get("mode")
        choice = mode or choice.get("type", "named")
    if choice not in (None, "auto", "none") and not (field and field.tools):
        return Skip.FORCED_TOOL_CALL
    return None
