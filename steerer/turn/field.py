"""Steering one text field of a JSON reply: whether a request has the field, and its prompt."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from steerer.turn.skipping import options_of
from steerer.types.messages import FIELD_DICTATION, Prompt, join
from steerer.types.reply import Completion
from steerer.types.request import Field, Request
from steerer.utils.json_field import field_text
from steerer.utils.text import without_thoughts
from steerer.wire.codec import field as child
from steerer.wire.codec import objects

_SCOPE = (
    'Where your answer is JSON, its field "{}" is what you say to the user: do this there, and '
    "only there. The format and all other fields stay as they would be."
)
_WHOLE_SENTENCES = re.compile(r".+[.!?]", re.DOTALL)
_OUTPUT_TOOL = "final_result"  # pydantic-ai's, which stands among the agent's real tools
_FIXED = ("enum", "const", "pattern", "format")
_MOST_SCHEMAS = 1000


def field_in(request: Request, path: str, *, tagged: bool) -> Field | None:
    """None if the request's schema has no free text at `path`, or has no room for the tag."""
    options = options_of(request)
    tools = [child(t, "function") or t for t in objects(options.get("tools"))]
    schemas = {str(t.get("name")): t.get("parameters") or t.get("input_schema") for t in tools}
    outputs = {
        name: text
        for name in _output_tools(options, list(schemas))
        if (text := _text_at(schemas.get(name), path))
    }
    texts, shape = list(outputs.values()), child(options, "response_format")
    if schema := (child(shape, "json_schema") or shape).get("schema"):
        if not (text := _text_at(schema, path)):
            return None
        texts.append(text)
    limits = [text["maxLength"] for text in texts if isinstance(text.get("maxLength"), int)]
    if tagged and limits:
        return None
    return Field(path, frozenset(outputs), min(limits, default=None))


def _output_tools(options: Mapping[str, Any], names: list[str]) -> list[str]:
    """The tools that only carry a typed answer. Any other acts, and keeps its arguments."""
    choice = options.get("tool_choice")
    own = child(choice, "function") or child(options, "tool_choice")
    if named := own.get("name"):
        return [str(named)]
    if len(names) == 1 and (choice == "required" or own.get("type") == "any"):
        return names
    return [name for name in names if name.startswith(_OUTPUT_TOOL)]


def _text_at(schema: object, path: str) -> Mapping[str, Any] | None:
    """The schema of the free text at `path`."""
    found = _choices([schema], schema)
    for step in path.split("."):
        inner = (child(one, "properties").get(step) for one in found)
        found = _choices(list(inner), schema) or (found if step.isdecimal() else [])
    texts = [one for one in found if "string" in str(one.get("type"))]
    return None if not texts or any(key in t for t in texts for key in _FIXED) else texts[0]


def _choices(schemas: list[Any], root: object) -> list[dict[str, Any]]:
    """These schemas, with those that they refer to, may be, or are lists of."""
    found = objects(schemas)
    for one in found:
        if len(found) < _MOST_SCHEMAS:  # a schema may refer to itself
            found += objects(list(_linked(one, root)))
    return found


def _linked(schema: Mapping[str, Any], root: object) -> Iterator[object]:
    if isinstance(reference := schema.get("$ref"), str):
        for step in reference.split("/")[1:]:
            root = child(root, step)
        yield root
    yield schema.get("items")
    for key in ("anyOf", "oneOf", "allOf"):
        yield from objects(schema.get(key))


def for_field(prompt: Prompt, field: Field) -> Prompt:
    """The prompt, made to speak of the field alone. A preface cannot sway the other fields."""
    path, whole = field.path, _WHOLE_SENTENCES.match(prompt.first_words)
    if whole and field.longest is None:  # else only the bot can make the text fit
        return Prompt(preface=whole[0])
    if prompt.first_words:
        return Prompt(after=FIELD_DICTATION.format(path, prompt.first_words))
    place = next(place for place in ("system", "after", "before") if getattr(prompt, place))
    return replace(prompt, **{place: join(getattr(prompt, place), _SCOPE.format(path), gap=" ")})


def typed_answer(call: Mapping[str, Any], field: Field | None) -> str | None:
    """A tool call's arguments, if it only carries the answer."""
    function = child(call, "function")
    carries = field and str(function.get("name")) in field.tools
    arguments = function.get("arguments") if carries else None
    return arguments if isinstance(arguments, str) else None


def with_arguments(call: dict[str, Any], arguments: str) -> dict[str, Any]:
    """A copy of a tool call."""
    return call | {"function": call["function"] | {"arguments": arguments}}


def acts(completion: Completion, field: Field | None) -> bool:
    """Whether the bot calls a real tool."""
    return any(typed_answer(call, field) is None for call in completion.tool_calls)


def said_in(completion: Completion, field: Field | None) -> str:
    """What the bot says to the user: no thoughts, and of JSON only the field."""
    answers = filter(None, (typed_answer(call, field) for call in completion.tool_calls))
    text = without_thoughts(completion.text)
    return field_text(join(text, *answers), field.path) if field else text
