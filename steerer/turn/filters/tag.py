"""The intention tag, which tells the user what a reply was steered toward."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from steerer.turn.filters.chain import Edit, Op
from steerer.types.conditions import EMOTIONS, MAX_CONDITION_LENGTH
from steerer.types.errors import InputError
from steerer.types.messages import GAP, TEXT_PARTS, Message

SLOT = "{condition}"
DEFAULT_FORMAT = f"<chatbot | {SLOT}> "

_LONGEST_FORMAT = 200
_LONGEST_LABEL = 3 * MAX_CONDITION_LENGTH
_DATA = re.compile(r"""\{|```json|\[[\s\d,.-]*[\[{"]|(\[[\s\d,.-]*\]?|[A-Z]+(_[A-Z]+)+)\s*\Z""")
"""JSON, or a sentinel such as NO_REPLY. A citation such as "[1] says" is neither."""
_BLOCK = re.compile(r"```|~~~|#+ |[-*+] |---|>|\||\d+[.)] ")
"""Markdown that must start its line."""
_UNDECIDED = re.compile(
    r"(\[[\s\d,.-]*\]?|[A-Z]+_[A-Z_]*)\s*|[A-Z]*|`+(j|js|jso)?|[#~*+-]+|\d+[.)]?"
)
_MOST_HELD = 2000


@dataclass(frozen=True)
class Tag:
    """A format, in which `{condition}` stands for the emotion, tone or topic."""

    format: str = DEFAULT_FORMAT

    def __post_init__(self) -> None:
        form = self.format
        if not (isinstance(form, str) and form.strip() and len(form) <= _LONGEST_FORMAT):
            raise InputError(f"tag is True, or a short format such as {DEFAULT_FORMAT!r}")
        if form.strip() == SLOT or re.search(r"\{\w*\}", form.replace(SLOT, "", 1)):
            raise InputError(f"a tag's format has text of its own, and no slot but one {SLOT}")

    def stripped(self, text: str, label: str) -> str:
        """A reply without its tags."""
        return _pattern(self.format, label).sub("", text)

    def removed(self, messages: Sequence[Message], label: str) -> list[Message]:
        """The conversation without the tags in the bot's earlier replies."""

        def clean(content: object) -> object:
            if not isinstance(content, list):
                return self.stripped(content, label) if isinstance(content, str) else content
            return [
                {**part, "text": clean(part["text"])} if part.get("type") in TEXT_PARTS else part
                for part in content
            ]

        return [
            {**m, "content": clean(m["content"])}
            if m["role"] == "assistant" and m.get("content")
            else m
            for m in messages
        ]


@functools.lru_cache(maxsize=256)
def _tags(form: str, label: str) -> tuple[str, ...]:
    return tuple(form.replace(SLOT, name) for name in filter(None, (label, *EMOTIONS)))


@functools.lru_cache(maxsize=256)
def _pattern(form: str, label: str) -> re.Pattern[str]:
    """Tags at a line's start. Only a format with a word of its own is known whatever its label."""
    head, slot, tail = form.partition(SLOT)
    tags = "|".join(re.escape(tag.strip()) for tag in _tags(form, label))
    if slot and any(map(str.isalpha, head)) and tail.strip():
        tags += f"|{re.escape(head.lstrip())}.{{1,{_LONGEST_LABEL}}}?{re.escape(tail.rstrip())}"
    gap = re.escape(form[len(form.rstrip()) :])
    return re.compile(f"^(?:(?:{tags})(?:{GAP}|{gap})?)+", re.MULTILINE)


class TagFilter:
    """Puts the tag for `label` before a reply, in place of any that the bot wrote there itself."""

    def __init__(self, tag: Tag, label: str) -> None:
        self._tags = _tags(tag.format, label)
        self._held: str | None = ""

    def feed(self, piece: str, final: bool) -> list[Edit]:
        if self._held is None:
            return [Edit(Op.KEEP, piece)]
        text, start = self._held + piece, 0
        while own := next((tag for tag in self._tags if text.startswith(tag, start)), None):
            start += len(own)
        dropped, text = Edit(Op.DROP, text[:start]), text[start:]
        begins = text.lstrip()
        may_be_tag = any(tag.startswith(text) for tag in self._tags)
        undecided = len(begins) < _MOST_HELD and _UNDECIDED.fullmatch(begins)
        if (may_be_tag or undecided) and not final:
            self._held = text
            return [dropped]
        self._held = None if begins else ""
        tag = self._tags[0].rstrip() + GAP if _BLOCK.match(begins) else self._tags[0]
        is_prose = begins and not _DATA.match(begins)
        return [dropped, Edit(Op.INSERT, tag if is_prose else ""), Edit(Op.KEEP, text)]
