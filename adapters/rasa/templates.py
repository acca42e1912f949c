"""Rasa Pro's two small languages: Jinja in responses, and pypred in conditions."""

import functools
import logging
import re
from collections.abc import Mapping
from typing import Any

from jinja2 import Template
from jinja2.sandbox import ImmutableSandboxedEnvironment

from steerer.types.errors import cause, needs_extra

logger = logging.getLogger(__name__)

_TEXT = ImmutableSandboxedEnvironment()
# What a slot puts into a condition stays one value.
_CONDITIONS = ImmutableSandboxedEnvironment(finalize=lambda value: re.sub("['\"]", "", str(value)))


def is_jinja(variation: Mapping[str, Any]) -> bool:
    """Whether a variation asks to be filled by Jinja."""
    metadata = variation.get("metadata")
    return isinstance(metadata, Mapping) and metadata.get("template") == "jinja"


@functools.lru_cache(maxsize=4096)
def _template(source: str, condition: bool) -> Template:
    return (_CONDITIONS if condition else _TEXT).from_string(source)


def render(source: str, values: Mapping[str, Any]) -> str:
    """The filled template. One that fails stays as it is, as in Rasa."""
    try:
        return _template(source, False).render(values)
    except Exception as error:
        logger.warning("A Jinja response stays unfilled: %s", cause(error))
        return source


@functools.lru_cache(maxsize=1024)
def _predicate(source: str) -> Any:
    with needs_extra("rasa", "A condition that is a string"):
        import pypred
    return pypred.Predicate(source)


def holds(condition: str, slots: Mapping[str, Any]) -> bool:
    """Whether a condition such as `slots.vip and slots.n > 2` is true. One that fails is not."""
    document = {"slots": slots}
    try:
        return bool(_predicate(_template(condition, True).render(document)).evaluate(document))
    except Exception as error:
        logger.warning("A response's condition counts as false: %s", cause(error))
        return False
