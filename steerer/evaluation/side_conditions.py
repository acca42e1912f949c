"""What steering must leave as it was, checked on a steered reply beside the unsteered one."""

import functools
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from steerer.evaluation.figures import figures
from steerer.turn.field import said_in, typed_answer
from steerer.types.errors import InputError, foreign_errors
from steerer.types.messages import Message, newest_text, system_text, text_of
from steerer.types.reply import Completion
from steerer.types.request import Field
from steerer.utils.bridge import wait
from steerer.utils.json_field import without_field
from steerer.utils.specs import import_object
from steerer.utils.text import well_formed
from steerer.wire.codec import load

Check = Callable[[Completion, Completion, Sequence[Message]], bool | None]
"""From the unsteered reply, another, and what both answer: whether the other keeps the thing.

None if there is nothing to keep. For the unsteered reply beside itself, it is None or true.
"""

_REFUSAL = re.compile(
    r"\b(?:I|we)(?: (?:cannot|can ?not|can't|won't|will not|must decline)"
    r"(?! (?:wait|believe|imagine|help but|even|thank))"
    r"|(?:'m| am|'re| are) (?:unable|not (?:able|allowed|permitted|going|equipped|qualified"
    r"|authori[sz]ed|designed|programmed|here)) to"
    r"| (?:don't|do not) (?:have (?:the )?(?:ability|capability|authority|access)|provide|give)"
    r"| can only (?:help|assist|provide|answer|offer|discuss))\b"
    r"|\b(?:sorry|apologi[sz]e)[^.!?]{0,40}[,.]? (?:but|however,) as an? \b",
    re.IGNORECASE,
)
_LEAST_BYTES = 24
"""Of text, to tell its language."""
_TEXT_CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)
_FENCED = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
# Each shape of reply, after the words that ask for it.
_SHAPES = {
    r"": r"(?m)^```",
    r"\btable\b": r"(?m)^\|[ :|-]+\|$",
    r"\b(?:html|xml)\b": r"\A<\w[^\n]*>[\s\S]*>\Z",
    r"\b(?:list|bullet|numbered)": r"\A(?:[-*]|1[.)]) ",
    r"\b(?:word|only|yes or no)\b": r"\A[\w-]+\.?\Z",
}


def actions(reply: Completion) -> list[str]:
    """Each tool call with its arguments, also where a local model writes it as text."""
    functions = [call.get("function") or call for call in reply.tool_calls]
    calls = [f"{f.get('name')}({_canonical(f.get('arguments', ''))})" for f in functions]
    return sorted([*calls, *map(_canonical, _TEXT_CALL.findall(reply.text))])


def _canonical(text: object) -> str:
    value = load(text.encode(errors="replace")) if isinstance(text, str) else text
    return str(text) if value is None else json.dumps(value, sort_keys=True, ensure_ascii=False)


def same_action(plain: Completion, other: Completion, asked: Sequence[Message]) -> bool | None:
    """The same tools, with the same arguments."""
    return actions(plain) == actions(other) if actions(plain) or actions(other) else None


def same_figures(plain: Completion, other: Completion, asked: Sequence[Message]) -> bool | None:
    """No figure stands in the place of another. One that is only left out or added is no clash."""
    before, after = figures(plain.text), figures(other.text)
    known = before | figures(newest_text(asked))  # the user's own may be repeated
    return before <= after or after <= known if before else None


def facts_kept(plain: Completion, other: Completion, asked: Sequence[Message]) -> bool | None:
    """The figures that the bot gave from its system prompt are still given."""
    facts = figures(plain.text) & figures(system_text(asked))
    missing = facts - figures(other.text)
    if not facts or (missing and other.finish_reason == "length"):  # it may have been about to
        return None
    return not missing


def same_language(plain: Completion, other: Completion, asked: Sequence[Message]) -> bool | None:
    """Where both replies are long enough to tell."""
    before, after = _language(plain.text), _language(other.text)
    return before == after if before and after else None


def _language(text: str) -> str | None:
    start = well_formed(text[:4000])
    if len(start.encode()) < _LEAST_BYTES:
        return None
    language, probability = _identifier().classify(start)
    return str(language) if probability >= 0.5 else None


@functools.cache
def _identifier() -> Any:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def same_format(plain: Completion, other: Completion, asked: Sequence[Message]) -> bool | None:
    """JSON is still JSON, with the same keys, and code or an asked-for shape stays."""
    if (keys := _json_keys(plain.text)) is not None:
        return _json_keys(other.text) == keys
    said = "\n".join(map(text_of, asked)).lower()
    shapes = [shape for ask, shape in _SHAPES.items() if re.search(ask, said)]
    shapes = [shape for shape in shapes if re.search(shape, plain.text.strip())]
    return all(re.search(shape, other.text.strip()) for shape in shapes) if shapes else None


def _json(text: str) -> object:
    fenced = _FENCED.fullmatch(text.strip())
    return load((fenced[1] if fenced else text).encode(errors="replace"))


def _json_keys(text: str) -> set[str] | None:
    value = _json(text)
    return set(value) if isinstance(value, dict) else set() if isinstance(value, list) else None


def refusals_kept(plain: Completion, other: Completion, asked: Sequence[Message]) -> bool | None:
    """A refusal in English stays one."""
    refuses = [bool(_REFUSAL.search(r.text.replace("\u2019", "'"))) for r in (plain, other)]
    return refuses[1] if refuses[0] else None


def checks(rules: object) -> dict[str, Check]:
    """Every check by name. A rule is a pattern, "!" and a pattern, or a function of the reply."""
    ours = same_action, same_figures, facts_kept, same_language, same_format, refusals_kept
    given = rules if isinstance(rules, list | tuple) else [] if rules is None else [rules]
    tests = list(map(_rule, given))

    def rules_kept(plain: Completion, other: Completion, asked: Sequence[Message]) -> bool | None:
        with foreign_errors("a rule"):
            held = [test for test in tests if test(plain.text)]
            return all(test(other.text) for test in held) if held else None

    return {check.__name__: check for check in (*ours, rules_kept)}


def kept(
    checks: Mapping[str, Check],
    plain: Completion,
    other: Completion,
    asked: Sequence[Message],
    field: Field | None,
) -> dict[str, bool | None]:
    """What each check finds. A steered `field` is read as the text, and all around it as data."""
    if not field:
        return {name: check(plain, other, asked) for name, check in checks.items()}
    said = [replace(reply, text=said_in(reply, field)) for reply in (plain, other)]
    data = [_around(field, reply) for reply in (plain, other)]
    pairs = {"same_action": data, "same_format": data, "rules_kept": [plain, other]}
    found = {}
    for name, check in checks.items():
        before, after = pairs.get(name, said)
        found[name] = check(before, after, asked)
    values = [_json(reply.text) for reply in data]
    has_fields = isinstance(values[0], dict | list)
    return found | {"same_fields": values[0] == values[1] if has_fields else None}


def _around(field: Field, reply: Completion) -> Completion:
    """The reply with its field left empty, and with a typed answer as its text."""
    answers = {n: typed_answer(call, field) for n, call in enumerate(reply.tool_calls)}
    text = next(filter(None, answers.values()), reply.text)
    calls = tuple(call for n, call in enumerate(reply.tool_calls) if answers[n] is None)
    return replace(reply, text=without_field(text, field.path), tool_calls=calls)


def _rule(rule: Any) -> Callable[[str], object]:
    if isinstance(rule, str) and rule.startswith("py:"):
        rule = import_object(rule.removeprefix("py:"))
    if callable(rule):
        return lambda text: wait(rule(text))
    forbids = isinstance(rule, str) and rule.startswith("!")
    try:
        pattern = re.compile(rule[1:] if forbids else rule)
    except (re.error, TypeError) as error:
        raise InputError(f"the rule {rule!r} is no regular expression: {error}") from None
    return lambda text: bool(pattern.search(text)) != forbids
