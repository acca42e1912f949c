"""The requests that no prompt may enter."""

from collections.abc import Mapping

from steerer.types.reply import Skip
from steerer.types.request import Request

# How vLLM and llama.cpp are asked for a fixed shape.
_GRAMMAR_OPTIONS = (
    *("structured_outputs", "json_schema", "grammar"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
)


def reason_to_skip(request: Request) -> Skip | None:
    """Why the request must go through as it is: steering would break a program that reads it."""
    if not request.condition:
        return Skip.NO_CONDITION
    extra = request.options.get("extra_body")
    options = {**request.options, **extra} if isinstance(extra, Mapping) else request.options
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
