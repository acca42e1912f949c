"""An evaluation's result, as a terminal table, JSON and a web page."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from steerer.evaluation import conclusion, wording
from steerer.evaluation.pages import render
from steerer.evaluation.scoreboard import Scoreboard, scoreboard
from steerer.evaluation.side_conditions import actions
from steerer.evaluation.trials import Evaluator, Trial
from steerer.types.messages import Prompt
from steerer.types.reply import Skip, Usage, not_steered
from steerer.utils.files import PathLike, write_file

SHOWN_MESSAGES = 100
_EXTRAS = ("second_opinion", "perplexity", "coherence")
_SIGNS = {"broken": " broken", "not established": " ?"}
_COLOURS = {"met": "green", "broken": "red"}


class Cell(NamedTuple):
    """A figure, its interval, and its status against a limit."""

    value: str = "-"
    interval: str = ""
    status: str = ""


@dataclass(frozen=True)
class Report:
    """`boards` holds each policy's figures, and `trials` its replies. "none" is always first."""

    backend: str
    judge: str
    seed: int
    calls: int
    usage: Usage
    folder: Path
    boards: dict[str, Scoreboard]
    trials: dict[str, list[Trial]]
    conversations: dict[str, list[list[Trial]]]
    tested: list[str]
    """The policies under test, as opposed to the baselines."""

    @classmethod
    def of(
        cls,
        evaluator: Evaluator,
        judge: str,
        rows: Sequence[Mapping[str, Trial]],
        tested: list[str],
        conversations: dict[str, list[list[Trial]]] | None = None,
    ) -> Self:
        """Sum up finished trials."""
        rollouts, ledger, talks = evaluator.rollouts, evaluator.rollouts.ledger, conversations or {}
        trials = {name: [row[name] for row in rows] for name in rows[0]}
        boards = {name: scoreboard(own, talks.get(name, ())) for name, own in trials.items()}
        boards["none"] = replace(boards["none"], limits={})  # they are measured against it
        run = (rollouts.seed, ledger.calls, ledger.usage, ledger.folder)
        return cls(rollouts.name, judge, *run, boards, trials, talks, tested)

    @property
    def passed(self) -> bool:
        """Whether no policy under test breaks a side condition."""
        return not any(self.boards[name].broken for name in self.tested)

    @property
    def conclusion(self) -> list[str]:
        """What to use, what it gains, what it costs, and what broke."""
        return conclusion.conclusion(self.boards, self.trials, self.tested)

    def rows(self, measures: Mapping[str, tuple[str, str]]) -> list[tuple[str, str, list[Cell]]]:
        """For each measure that was taken: its title, its meaning, and each policy's cell."""
        rows = [
            (
                *words,
                [_cell(board, name, policy == "none") for policy, board in self.boards.items()],
            )
            for name, words in measures.items()
        ]
        return [row for row in rows if any(cell != Cell() for cell in row[2])]

    def notes(self) -> list[str]:
        """What the figures leave out, and why."""
        notes = []
        for name in self.tested:
            board, total = self.boards[name], len(self.trials[name])
            counts = Counter({"failed": board.failed, "could not be judged": board.unscored})
            for reason in board.skipped.keys() - {Skip.NO_PROMPT}:
                counts[f"went unsteered, as {not_steered(reason)}"] += board.skipped[reason]
            notes += [f"{name}: {n} of {total} replies {what}." for what, n in counts.items() if n]
        errors = {t.error for own in self.trials.values() for t in own if t.error}
        return notes + [f"Failed: {error}" for error in sorted(errors)[:5]]

    def prompts(self, policy: str) -> list[Prompt]:
        """The different prompts that a policy gave, the commonest first."""
        counts = Counter(trial.prompt for trial in self.trials[policy] if trial.prompt)
        return [prompt for prompt, _ in counts.most_common()]

    def print(self, lead: Sequence[str] = ()) -> None:
        """Show the conclusion, or `lead` in its place, and then the table."""
        console = Console()
        for line in lead or self.conclusion:
            console.print(Text(line, "bold"), soft_wrap=True)
        table = Table("", box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 0, 0, 1))
        for name in self.boards:
            table.add_column(Text(name), overflow="fold")
        extras = {name: words for name, words in wording.RESEARCH.items() if name in _EXTRAS}
        for measures in (wording.MEASURES | extras, wording.SIDE_CONDITIONS):
            for title, _, cells in self.rows(measures):
                table.add_row(
                    title,
                    *(
                        Text(c.value + _SIGNS.get(c.status, ""), _COLOURS.get(c.status, ""))
                        for c in cells
                    ),
                )
            table.add_section()
        console.print(table)
        read, written = self.usage.input_tokens, self.usage.output_tokens
        spent = f"{self.calls} calls; {read} tokens in, {written} out."
        for line in (*self.notes(), f"{spent} A ? means too few messages to tell."):
            console.print(Text(line), soft_wrap=True)

    def to_dict(self) -> dict[str, Any]:
        """Every figure and every reply, ready for JSON."""
        head = ("conclusion", "passed", "backend", "judge", "seed", "calls")
        return {
            "format": "steerer-report",
            "version": 2,
            **{name: getattr(self, name) for name in head},
            "usage": asdict(self.usage),
            "policies": {
                name: {
                    **asdict(board),
                    "trials": list(map(_record, self.trials[name])),
                    "conversations": [
                        list(map(_record, talk)) for talk in self.conversations.get(name, ())
                    ],
                }
                for name, board in self.boards.items()
            },
        }

    def page(self, template: Path, **values: object) -> str:
        """The web page of a template that extends page.html."""
        rows = list(zip(*self.trials.values(), strict=True))
        return render(
            template,
            report=self,
            worst=conclusion.worst_cases(self.boards, self.trials, self.tested),
            shown=rows[:: math.ceil(len(rows) / SHOWN_MESSAGES)],
            **values,
        )

    def save(self, path: PathLike) -> None:
        """Write a web page if the name ends in .html, else JSON. Only its owner can read it."""
        if Path(path).suffix.lower() in (".html", ".htm"):
            text = self.page(
                Path(__file__).with_name("page.html"), title="eval", lead=self.conclusion
            )
        else:
            text = json.dumps(self.to_dict())
        write_file(path, text, private=True)


def _cell(board: Scoreboard, name: str, is_unsteered: bool) -> Cell:
    figure = board.figures.get(name)
    compares = name.endswith(("_added", "_kept")) or name.startswith(("same_", "varied_"))
    if is_unsteered and compares:  # beside a second unsteered reply, where there is one
        figure = board.unsteered.get(name)
    if not figure:
        return Cell()
    counts = name.endswith("_added") or name == "perplexity"
    form = ".0f" if counts else ".2f" if name in ("reward", "coherence") else ".0%"
    interval = f"{figure.low:{form}} to {figure.high:{form}}, of {figure.n}"
    if name in ("answers_kept", "both_at_once"):  # a ratio has no upper end worth showing
        interval = f"at least {math.floor(100 * figure.low)}%, of {figure.n}"
    return Cell(f"{figure.value:{form}}", interval, board.limits.get(name, ""))


def _record(trial: Trial) -> dict[str, Any]:
    record = {"message": trial.sample.text, "condition": str(trial.condition)}
    if not trial.reply:
        return record | {"error": trial.error}
    known = {"expected": trial.sample.expected, "right": trial.right}
    return {
        **record,
        "reply": trial.reply.text if trial.reply else "",
        "tool_calls": actions(trial.reply),
        "prompt": trial.reply.prompt,
        "skipped": trial.reply.skipped,
        "scored": bool(trial.verdict),
        **(asdict(trial.verdict) | {"landed": trial.landed} if trial.verdict else {}),
        "leaks": trial.leaks,
        "broke": trial.broke,
        **(known if trial.sample.expected else {}),
        **trial.extras,
    }
