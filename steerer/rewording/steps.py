"""The steps of rewording: see whether the emotion suits, ask the model once, check its answer."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from steerer.conditions import AUTO
from steerer.errors import InputError, SteererError
from steerer.messages import newest_text
from steerer.outlet import Outlet
from steerer.protocols import Request
from steerer.reply import Reply
from steerer.steps import Steps, Work, together
from steerer.turn import Turn

logger = logging.getLogger(__name__)

BACKEND_FAILED = "backend_failed"
MAX_LENGTH = 2000

PLEASURES = frozenset(
    {
        "admiration",
        "amusement",
        "approval",
        "excitement",
        "gratitude",
        "joy",
        "love",
        "pride",
        "relief",
    }
)
# A command, JSON, or markup that words in front of it would break.
_NOT_PROSE = re.compile(r'\s*(?:[/|<\[`]|\{\s*["{]|(?:#+|[>*-]|\d+\.)\s)')


def reword(turn: Turn, request: Request) -> Steps[Reply]:
    """Reword the request's one message."""
    (reply,) = yield from reword_all(turn, [request])
    return reply


def reword_all(turn: Turn, requests: Sequence[Request]) -> Steps[list[Reply]]:
    """Reword many, as one batch. Where the backend fails, the reply is the original."""
    if any(len(request.conversation) > 1 for request in requests):
        raise InputError("rewording takes the text of one response, not a conversation")
    results = yield from together([_reword(turn, request) for request in requests])
    for error in dict.fromkeys(str(r) for r in results if isinstance(r, SteererError)):
        logger.warning("A response was not reworded: %s", error)
    return [
        Reply(newest_text(request.conversation), skipped=BACKEND_FAILED)
        if isinstance(result, SteererError)
        else result
        for request, result in zip(requests, results, strict=True)
    ]


def _reword(turn: Turn, request: Request) -> Steps[Reply]:
    # Imported late: the judge and the word lists would slow every `import steerer`.
    from steerer.judges.language import is_english
    from steerer.rewording.asking import VETO, asking_for
    from steerer.rewording.facts import restate
    from steerer.rewording.news import news_in

    original, condition = newest_text(request.conversation), replace(request.condition, topic=None)
    if condition.emotion == AUTO:  # there is no user here, whose feeling it could answer
        condition = replace(condition, emotion=None)
    if not condition:
        return Reply(original, skipped="no_condition")
    if len(original) > MAX_LENGTH:
        return Reply(original, skipped="too_long")
    if _NOT_PROSE.match(original):
        return Reply(original, skipped="not_prose")
    # Lowered and doubled, so that "Abgelehnt." passes neither as a name nor as one stray word.
    if not is_english(f"{original} {original}".lower()):
        return Reply(original, skipped="not_english")
    news = yield Work(partial(news_in, original))
    no_pleasure = f"{news}_news" if news in ("bad", "unclear") else None
    if no_pleasure and condition.emotion in PLEASURES:
        return Reply(original, skipped=no_pleasure)

    policy = asking_for(original, news, pleased=condition.emotion in PLEASURES)
    request = replace(request, condition=condition)
    reply = yield from Turn(policy, turn.judge).steps(request)
    whole = reply.finish_reason in ("stop", None)
    restated = restate(original, reply.text) if whole else None
    if reply.skipped or not restated:
        skipped = reply.skipped or ("bad_news" if reply.text.strip(' ".') == VETO else "fact_check")
    elif restated.pleased and no_pleasure:
        skipped = no_pleasure
    else:
        reworded = replace(reply, text=restated.text, alternatives=(), tool_calls=())
        reworded = yield from Outlet(request, None, turn.safety, turn.tag).checked(reworded)
        if not reworded.blocked:
            return reworded
        return Reply(original, usage=reply.usage, skipped="unsafe")
    return Reply(original, usage=reply.usage, raw=reply.raw, skipped=skipped)
