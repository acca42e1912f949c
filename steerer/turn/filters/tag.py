"""The intention tag, which tells the user what a reply was steered toward."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from steerer.turn.filters.prefix import PrefixFilter
from steerer.types.conditions import EMOTIONS, MAX_CONDITION_LENGTH
from steerer.types.errors import InputError
from steerer.types.messages import GAP, Message, with_replies_edited

SLOT = "{condition}"
DEFAULT_FORMAT = f"<chatbot | {SLOT}> "

_LONGEST_FORMAT = 200
_LONGEST_LABEL = 3 * MAX_CONDITION_LENGTH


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
        return with_replies_edited(messages, lambda text: self.stripped(text, label))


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


class TagFilter(PrefixFilter):
    """Puts the tag for `label` before a reply."""

    def __init__(self, tag: Tag, label: str) -> None:
        super().__init__(*_tags(tag.format, label))
