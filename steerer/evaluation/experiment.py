"""What `eval` and the learners share: settings, conditions, a bot, a run folder and progress."""

import copy
import functools
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from steerer.evaluation.bot import Bot
from steerer.evaluation.ledger import Ledger, run_folder
from steerer.evaluation.rollouts import Rollouts
from steerer.evaluation.samples import Sample
from steerer.evaluation.side_conditions import checks
from steerer.evaluation.trials import Evaluator
from steerer.guards.auto import FITTING
from steerer.guards.tact import user_turns
from steerer.judges.llm import LLMJudge
from steerer.registry import auto_table, resolve_panel, turn_factory
from steerer.settings import RunSettings, Settings
from steerer.turn.turn import Turn
from steerer.types.conditions import AUTO, EMOTIONS, Condition
from steerer.types.messages import Message
from steerer.types.protocols import BackendLike, Tact
from steerer.utils.progress import Bar, progress_bar

TEST_EMOTIONS = ("annoyance", "pride", "joy", "sadness", "approval", "confusion")

Names = str | Iterable[str] | None


class Experiment:
    """`keywords` are the fields of `Settings` and `RunSettings`. Each part may have several names.

    The names of one part take turns. Different parts combine, as they do when they are served;
    with `apart`, as a learner needs them, each is a condition of its own.
    """

    def __init__(
        self,
        backend: BackendLike,
        emotion: Names = None,
        topic: Names = None,
        condition: Names = None,
        *,
        apart: bool = False,
        **keywords: Any,
    ) -> None:
        own = {f.name: keywords.pop(f.name) for f in fields(RunSettings) if f.name in keywords}
        self.run, self.panel = RunSettings(**own), resolve_panel(keywords.get("judge"))
        if isinstance(self.panel.own, LLMJudge):  # the run gives its copy another backend
            self.panel = replace(self.panel, own=copy.copy(self.panel.own))
        self.settings = replace(Settings(backend, **keywords), judge=self.panel.own)
        self._turn_for, self._checks = turn_factory(self.settings), checks(self.run.rule)

        names = {"emotion": emotion, "topic": topic, "condition": condition}
        parts = [part for setting in names if (part := self._choices(setting, names[setting]))]
        groups = [[one] for part in parts for one in part] if apart else product(*parts)
        found = (self.settings.toward().updated(**dict(group)) for group in groups)
        self.conditions = list(filter(None, dict.fromkeys(found)))

        chosen = [one for asked in self.conditions for one in self._without_auto(asked)]
        for one in chosen:  # refuse an unknown label before any call is paid for
            self.panel.check(one)
            if not isinstance(self.panel.own, LLMJudge):
                self.panel.verdicts(one, ["Hello there."], ["Hi"])
        judges = (judge for one in chosen for judge in self.panel.judges(one))
        self.judge = ", ".join(
            dict.fromkeys(str(getattr(j, "name", type(j).__name__)) for j in judges)
        )
        if apart:
            self.conditions = list(dict.fromkeys(chosen))

    def _choices(self, setting: str, names: Names) -> list[tuple[str, str]]:
        """The emotion "all" is the 27, and the user's judge may have emotions of its own."""
        given = [names] if isinstance(names, str) or not isinstance(names, Iterable) else names
        names = [str(name) for name in given if name is not None]
        if setting != "emotion":
            return [(setting, name) for name in names]
        foreign = {name.casefold() for name in getattr(self.panel.own, "labels", ())} - {*EMOTIONS}
        names = [one for name in names for one in (EMOTIONS if name == "all" else [name])]
        return [("condition" if name.casefold() in foreign else setting, name) for name in names]

    def _without_auto(self, condition: Condition) -> list[Condition]:
        if condition.emotion != AUTO:
            return [condition]
        answers = (auto_table(self.settings) or FITTING).values()
        return [
            replace(condition, emotion=emotion) for emotion in dict.fromkeys(answers) if emotion
        ]

    @functools.cached_property
    def bot(self) -> Bot:
        """The bot. It is loaded on first use, so that any wrong input is refused before."""
        return Bot(self.settings.backend, self.run.request, self.settings.generation())

    @functools.cached_property
    def turn(self) -> Turn:
        """The turn as it is served, but for work that a run would do twice."""
        turn = self._turn_for(self.bot.backend)
        panel = self.panel if turn.attempts > 1 else None
        return replace(turn, panel=panel, tact=turn.tact and _once_each(turn.tact))

    @property
    def calls_a_reply(self) -> int:
        """The bot's call, and those of a chat model that judges its reply."""
        most_parts = max(len(condition.parts) for condition in self.conditions)
        return 1 + most_parts * isinstance(self.panel.own, LLMJudge)

    @contextmanager
    def start(
        self, command: str, identity: object, background: Sequence[Sample], calls: int
    ) -> Iterator[tuple[Evaluator, Bar]]:
        """Open the run that `identity` names, resuming it if it was stopped."""
        run, backend = self.run, self.bot.backend
        named = [identity, self.bot.describe(), run.seed, [s.messages for s in background]]
        folder = run_folder(command, named) if run.run is None else Path(run.run)
        with closing(Ledger(folder)) as ledger:
            if run.progress:
                paid = f" ({ledger.calls} were made before)" if ledger.calls else ""
                plan = f"{command}: up to {calls} calls to {backend.name}{paid}, kept in {folder}"
                print(plan, file=sys.stderr, flush=True)
            ledger.budget = run.budget
            counted = partial(Rollouts, ledger=ledger, seed=run.seed, concurrency=run.concurrency)
            rollouts = counted(backend)
            with progress_bar(calls, command, "call", shown=run.progress) as bar:
                rollouts.on_answers = bar.update
                if isinstance(judge := self.panel.own, LLMJudge):
                    judge.backend = counted(judge.backend)
                    judge.backend.on_answers = bar.update
                yield Evaluator(self.bot, rollouts, self.turn, self.panel, self._checks), bar


def _once_each(tact: Tact) -> Tact:
    """Tact that reads a message once, however many policies answer it."""
    reasons: dict[tuple[str, ...], str | None] = {}

    def reason(messages: Sequence[Message]) -> str | None:
        if (said := tuple(user_turns(messages))) not in reasons:
            reasons[said] = tact(messages)
        return reasons[said]

    return reason
