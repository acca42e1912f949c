"""The requests that no prompt may enter, and those whose reply may not be begun."""

from collections.abc import Mapping
from typing import Any

from steerer.types.reply import Skip
from steerer.types.request import Request

# How vLLM and llama.cpp are asked for a fixed shape.
_GRAMMAR_OPTIONS = (
    *("structured_outputs", "json_schema", "grammar"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
)


_TOOLS_OR_THOUGHTS = ("tools", "functions", "reasoning_effort", "reasoning", "thinking", "think")


def _options(request: Request) -> Mapping[str, Any]:
    extra = request.options.get("extra_body")
    return {**request.options, **extra} if isinstance(extra, Mapping) else request.options


def may_begin(request: Request) -> bool:
    """A reply that has begun can no longer be a tool call, or open with a thought."""
    options = _options(request)
    template = options.get("chat_template_kwargs")
    if isinstance(template, Mapping) and template.get("enable_thinking"):
        return False
    asked = any(options.get(name) not in (None, False, [], "none") for name in _TOOLS_OR_THOUGHTS)
    return not asked and request.conversation[-1]["role"] == "user"


def reason_to_skip(request: Request) -> Skip | None:
    """Why the request must go through as it is: steering would break a program that reads it."""
    if not request.condition:
        return Skip.NO_CONDITION
    options = _options(request)
    shape = options.get("response_format")
    if shape and not (isinstance(shape, Mapping) and shape.get("type") == "text"):
        return Skip.STRUCTURED_OUTPUT
    if any(map(options.get, _GRAMMAR_OPTIONS)):
        return Skip.STRUCTURED_OUTPUT
    choice = options.get("tool_choice") or options.get("function_call")
    if isinstance(choice, Mapping):
        allowed = choice.get("allowed_tools")
        mode = (allowed if isinstance(allowed, Mapping) else choice).get("mode")
        choice = mode or choice.get("type", "named")
    if choice not in (None, "auto", "none"):
        return Skip.FORCED_TOOL_CALL
    return None
