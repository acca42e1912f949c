"""An evaluation's result, as a terminal table, JSON and a web page."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from steerer.evaluation.pages import render
from steerer.evaluation.scoreboard import AT_LEAST, AT_MOST, Scoreboard, scoreboard
from steerer.evaluation.trials import Evaluator, Trial
from steerer.types.reply import Skip, Usage
from steerer.utils.files import PathLike, write_file

SHOWN_REPLIES = 100
_COLOURS = {"met": "green", "broken": "red", "not established": "yellow"}

Cell = tuple[str, str, str]
"""A figure, its interval, and its status against a limit; any may be empty."""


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

    @classmethod
    def of(cls, evaluator: Evaluator, judge: str, trials: dict[str, list[Trial]]) -> Self:
        """Sum up finished trials."""
        rollouts, ledger = evaluator.rollouts, evaluator.rollouts.ledger
        asks_only = all(trial.sample.expected for own in trials.values() for trial in own)
        boards = {name: scoreboard(own, trials["none"], asks_only) for name, own in trials.items()}
        run = (rollouts.seed, ledger.calls, ledger.usage, ledger.folder)
        return cls(rollouts.name, judge, *run, boards, trials)

    def rows(self) -> list[tuple[str, list[Cell]]]:
        """The table: for each measure, a cell for each policy."""
        boards = self.boards.values()
        rows = []
        fullest = sorted(boards, key=lambda board: -len(board.figures))
        for name in dict.fromkeys(name for board in fullest for name in board.figures):
            title = name.replace("_", " ")
            title += f" >= {AT_LEAST[name]}" if name in AT_LEAST else ""
            title += f" <= {AT_MOST[name]}" if name in AT_MOST else ""
            # No prompt is what the limits are measured against, so it is held to none.
            rows.append((title, [_cell(b, name, p != "none") for p, b in self.boards.items()]))
        for title, name, form in (
            ("macro-F1", "macro_f1", ".2f"),
            ("Self-BLEU-2", "self_bleu", ".2f"),
            ("replies", "replies", "d"),
            ("failed calls", "failed", "d"),
            ("unscored", "unscored", "d"),
        ):
            if any(values := [getattr(board, name) for board in boards]):
                rows.append(
                    (title, [("-" if v is None else f"{v:{form}}", "", "") for v in values])
                )
        for reason in sorted({r for board in boards for r in board.skipped} - {Skip.NO_PROMPT}):
            shares = [board.skipped.get(reason, 0) / max(1, board.replies) for board in boards]
            rows.append((f"not steered: {reason}", [(f"{s:.2f}", "", "") for s in shares]))
        return rows

    def errors(self) -> list[str]:
        """Why calls failed, each reason once."""
        return sorted({t.error for own in self.trials.values() for t in own if t.error})

    def print(self) -> None:
        """Show the table."""
        table = Table(
            "", box=box.HORIZONTALS, show_lines=True, pad_edge=False, padding=(0, 0, 0, 1)
        )
        for name in self.boards:
            table.add_column(Text(name), overflow="fold")
        for title, cells in self.rows():
            texts = [
                Text.assemble(
                    (value, "bold"),
                    (f"\n{span}" if span else "", "dim"),
                    (f"\n{status}" if status else "", _COLOURS.get(status, "")),
                )
                for value, span, status in cells
            ]
            table.add_row(title, *texts)
        console = Console()
        console.print(table)
        spent = f"{self.calls} calls; {self.usage.input_tokens} tokens in, "
        spent += f"{self.usage.output_tokens} out. Ranges are 95% intervals."
        for line in (spent, *(f"Failed: {error}" for error in self.errors()[:5])):
            console.print(Text(line))

    def to_dict(self) -> dict[str, Any]:
        """Every figure and every reply, ready for JSON."""
        return {
            "format": "steerer-report",
            "version": 1,
            **{name: getattr(self, name) for name in ("backend", "judge", "seed", "calls")},
            "usage": asdict(self.usage),
            "policies": {
                name: asdict(board) | {"trials": list(map(_record, self.trials[name]))}
                for name, board in self.boards.items()
            },
        }

    def save(self, path: PathLike) -> None:
        """Write a web page if the name ends in .html, else JSON. Only its owner can read it."""
        if Path(path).suffix.lower() in (".html", ".htm"):
            rows = list(zip(*self.trials.values(), strict=True))
            shown = rows[:: -(-len(rows) // SHOWN_REPLIES)]
            text = render(
                Path(__file__).with_name("eval.html"), report=self, shown=shown, limits=AT_LEAST
            )
        else:
            text = json.dumps(self.to_dict())
        write_file(path, text, private=True)


def _cell(board: Scoreboard, name: str, limited: bool) -> Cell:
    if not (figure := board.figures.get(name)) or (not limited and name.endswith("_added")):
        return "-", "", ""
    digits = (
        1 if "tokens" in name or name == "perplexity" else 3 if AT_MOST.get(name, 1) < 0.1 else 2
    )
    value, low, high = (f"{x:.{digits}f}" for x in (figure.value, figure.low, figure.high))
    span = f"{low} to {high}" if figure.low < 0 else f"{low}-{high}"
    return value, span, board.limits.get(name, "") if limited else ""


def _record(trial: Trial) -> dict[str, Any]:
    record = {"message": trial.sample.text, "condition": str(trial.condition)}
    if not trial.reply:
        return record | {"error": trial.error}
    marks = ("on_point", "parrots", "leaks", "landed") if trial.verdict else ()
    return {
        **record,
        "reply": trial.text,
        "prompt": trial.reply.prompt,
        "skipped": trial.reply.skipped,
        "scored": bool(trial.verdict),
        **(asdict(trial.verdict) if trial.verdict else {}),
        **{name: getattr(trial, name) for name in marks},
        **(
            {"expected": trial.sample.expected, "right": trial.right}
            if trial.sample.expected
            else {}
        ),
        **trial.extras,
    }
