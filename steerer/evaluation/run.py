"""What `eval` and the learners share: conditions, a run folder, a budget, a bench and progress."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from steerer.conditions import EMOTIONS, Condition
from steerer.errors import InputError
from steerer.evaluation.bot import Bot
from steerer.evaluation.ledger import Ledger, run_folder
from steerer.evaluation.rollouts import Rollouts
from steerer.evaluation.samples import Sample
from steerer.evaluation.trials import Bench, Judges
from steerer.judges.relevance import DEFAULT_EMBEDDER
from steerer.judges.resolve import resolve_judge
from steerer.progress import Bar, progress_bar
from steerer.tables import PathLike

Names = str | Iterable[str] | None
TEST_EMOTIONS = ("annoyance", "pride", "joy", "sadness", "approval", "confusion")


def read_task(
    emotion: Names, topic: Names, condition: Names, judge: object
) -> tuple[list[Condition], Judges]:
    """One condition for each name, and their judges.

    The emotion "all" stands for the 27, and the user's judge may have emotions of its own.
    """
    own = None if judge is None else resolve_judge(judge)
    foreign = {label.casefold() for label in getattr(own, "labels", ())} - set(EMOTIONS)
    found = []
    for setting, names in (("emotion", emotion), ("topic", topic), ("condition", condition)):
        for name in [names] if isinstance(names, str) else names or ():
            key = "condition" if setting == "emotion" and name.casefold() in foreign else setting
            each = EMOTIONS if (key, name) == ("emotion", "all") else [name]
            found += [Condition().updated(**{key: one}) for one in each]
    conditions = list(filter(None, dict.fromkeys(found)))
    return conditions, Judges(own, conditions)


@dataclass(frozen=True)
class RunSettings:
    """How a run spends its calls, and where it keeps them."""

    budget: int | None = None
    seed: int = 0
    run: PathLike | None = None
    concurrency: int | None = None
    embedder: str = DEFAULT_EMBEDDER
    progress: bool = False

    def __post_init__(self) -> None:
        if self.concurrency is not None and self.concurrency < 1:
            raise InputError("concurrency must be at least 1")

    def say(self, text: str) -> None:
        """Tell the user, if they asked for progress."""
        if self.progress:
            print(text, file=sys.stderr, flush=True)

    @contextmanager
    def start(
        self,
        command: str,
        identity: object,
        bot: Bot,
        judges: Judges,
        background: Sequence[Sample],
        calls: int,
    ) -> Iterator[tuple[Bench, Bar]]:
        """Open the run that `identity` names, resuming it if it was stopped."""
        settings = [identity, bot.describe(), self.seed, [s.messages for s in background]]
        folder = run_folder(command, settings) if self.run is None else Path(self.run)
        with closing(Ledger(folder)) as ledger:
            paid = f" ({ledger.calls} were made before)" if ledger.calls else ""
            self.say(
                f"{command}: up to {calls} calls to {bot.backend.name}{paid}, kept in {folder}"
            )
            rollouts = Rollouts(
                bot.backend,
                ledger,
                budget=self.budget,
                seed=self.seed,
                concurrency=self.concurrency,
            )
            bench = Bench(bot, rollouts, judges, background, self.embedder)
            with progress_bar(calls, command, "call", shown=self.progress) as bar:
                rollouts.on_answers = bar.update
                yield bench, bar
