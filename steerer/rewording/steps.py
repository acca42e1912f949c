"""The steps of rewording: see whether the emotion suits, ask the model once, check its answer."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from steerer.judges.language import is_english
from steerer.rewording.asking import VETO, asking_for
from steerer.rewording.facts import restate
from steerer.rewording.news import news_in
from steerer.turn.output import Output
from steerer.turn.steps import Steps, Work, together
from steerer.turn.turn import Turn
from steerer.types.conditions import AUTO
from steerer.types.errors import InputError, SteererError
from steerer.types.messages import newest_text
from steerer.types.reply import Completion, Reply, Skip
from steerer.types.request import Request
from steerer.utils.text import without_thoughts

logger = logging.getLogger(__name__)

MAX_LENGTH = 2000

_PLEASURES = "admiration amusement approval excitement gratitude joy love pride relief"
PLEASURES = frozenset(_PLEASURES.split())
# A command, JSON, or markup that words in front of it would break.
_NOT_PROSE = re.compile(r'\s*(?:[/|<\[`]|\{\s*["{]|(?:#+|[>*-]|\d+\.)\s)')


def reword_all(turn: Turn, requests: Sequence[Request]) -> Steps[list[Reply]]:
    """Reword many, as one batch. Where the backend fails, the reply is the original."""
    if any(len(request.conversation) > 1 for request in requests):
        raise InputError("rewording takes the text of one response, not a conversation")
    turn = replace(turn, field=None)  # a response is plain text
    results = yield from together([_reword(turn, request) for request in requests])
    for error in dict.fromkeys(str(r) for r in results if isinstance(r, SteererError)):
        logger.warning("A response was not reworded: %s", error)
    return [
        Reply(newest_text(request.conversation), skipped=Skip.BACKEND_FAILED)
        if isinstance(result, SteererError)
        else result
        for request, result in zip(requests, results, strict=True)
    ]


def _reword(turn: Turn, request: Request) -> Steps[Reply]:
    original, condition = newest_text(request.conversation), replace(request.condition, topic=None)
    if condition.emotion == AUTO:  # there is no user here, whose feeling it could answer
        condition = replace(condition, emotion=None)
    if not condition:
        return Reply(original, skipped=Skip.NO_CONDITION)
    if len(original) > MAX_LENGTH:
        return Reply(original, skipped=Skip.TOO_LONG)
    if _NOT_PROSE.match(original):
        return Reply(original, skipped=Skip.NOT_PROSE)
    # Lowered and doubled, so that "Abgelehnt." passes neither as a name nor as one stray word.
    if not is_english(f"{original} {original}".lower()):
        return Reply(original, skipped=Skip.NOT_ENGLISH)
    news = yield Work(partial(news_in, original))
    no_pleasure = {"bad": Skip.BAD_NEWS, "unclear": Skip.UNCLEAR_NEWS}.get(news)
    if no_pleasure and condition.emotion in PLEASURES:
        return Reply(original, skipped=no_pleasure)

    policy = asking_for(original, news, pleased=condition.emotion in PLEASURES)
    request = replace(request, condition=condition)
    panel = turn.panel if turn.panel and turn.panel.own else None
    asking = replace(turn, policy=policy, panel=panel, tact=None, safety=None, tag=None, attempts=1)
    reply = yield from asking.steps(request)
    said = without_thoughts(reply.text)
    whole = reply.finish_reason in ("stop", None)
    restated = restate(original, said) if whole else None
    if reply.skipped or not restated:
        vetoed = said.strip(' ".') == VETO
        skipped = reply.skipped or (Skip.BAD_NEWS if vetoed else Skip.FACT_CHECK)
    elif restated.pleased and no_pleasure:
        skipped = no_pleasure
    else:
        checked = yield from Output(request, None, turn.filters).whole(Completion(restated.text))
        if not checked.blocked:
            return replace(reply, text=checked.text, alternatives=(), tool_calls=())
        return Reply(original, usage=reply.usage, skipped=Skip.UNSAFE)
    return Reply(original, usage=reply.usage, raw=reply.raw, skipped=skipped)
