"""Judges a share of the replies after they are sent, so that nobody waits for it."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

from steerer.proxy.metrics import Metrics
from steerer.registry import resolve_panel
from steerer.turn.field import said_in
from steerer.turn.turn import Turn
from steerer.types.errors import cause
from steerer.types.messages import newest_text
from steerer.types.protocols import Verdict
from steerer.types.reply import Reply, Skip
from steerer.wire.errors import log

DEFAULT_SHARE = 0.1
_BUSY = 0.3
"""Times the share: the most of one core that judging takes. Past that, replies are dropped."""
_BURST = 10
"""Seconds of that allowance which may be saved up."""
_MOST_WAITING = 64


class LiveJudge:
    """Counts how many replies land. It is called from the event loop, and has one thread."""

    def __init__(self, share: float, metrics: Metrics) -> None:
        self._share, self._metrics = share, metrics
        self._thread = ThreadPoolExecutor(1, "steerer-live")
        self._submitted = self._finished = 0
        self._rested = 0.0
        """When the work done so far will have been paid for in time."""

    def offer(self, turn: Turn, reply: Reply, model: str) -> None:
        """Take a reply that was steered, or would have been but for the holdout."""
        if not reply.request or reply.skipped not in (None, Skip.HOLDOUT) or reply.blocked:
            return
        if reply.verdict:  # the turn has judged it already
            self._count(reply, model, reply.verdict)
        elif turn.panel and turn.panel.own:
            return  # it tried, and another call could cost money
        elif not reply.request.condition.tone and random.random() < self._share:
            waiting = self._submitted - self._finished
            if waiting >= _MOST_WAITING or self._rested > time.monotonic():
                self._metrics.dropped.inc()
            else:
                self._submitted += 1
                self._thread.submit(self._judge, turn, reply, model)

    def _judge(self, turn: Turn, reply: Reply, model: str) -> None:
        assert reply.request
        try:
            condition, text = reply.request.condition, said_in(reply, reply.request.json_field)
            text = turn.tag.stripped(text, str(condition)) if turn.tag else text
            panel = resolve_panel(None, [condition])  # loading is not counted as work
            began, message = time.thread_time(), newest_text(reply.request.conversation)
            if text.strip() and (verdict := panel.verdicts(condition, [text], [message])[0]):
                self._count(reply, model, verdict)
            owed = (time.thread_time() - began) / (_BUSY * self._share)
            self._rested = max(self._rested, time.monotonic() - _BURST) + owed
        except Exception as error:
            log.warning("A reply could not be judged: %s", cause(error))
        finally:
            self._finished += 1

    def _count(self, reply: Reply, model: str, verdict: Verdict) -> None:
        assert reply.request
        group = "steered" if reply.steered else "holdout"
        self._metrics.judged(str(reply.request.condition), model, group, landed=verdict.landed)

    def close(self) -> None:
        """Drop what waits."""
        self._thread.shutdown(wait=False, cancel_futures=True)
