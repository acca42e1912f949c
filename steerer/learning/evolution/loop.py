"""The evolutionary loop that both methods run: make children, select the next parent, repeat."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from steerer.policies.instruction.file import Entry
from steerer.types.conditions import Condition


@dataclass(frozen=True)
class Child[Genes]:
    """A candidate, and the edit that made it from its parent."""

    genes: Genes
    edit: str


@dataclass(frozen=True)
class Generation:
    """One line of the lineage: the survivor, and its score on the search's own messages."""

    calls: int
    score: float
    edit: str
    prompt: str


class Method[Genes](Protocol):
    """A search's operators and selection. `str(genes)` is shown in the lineage."""

    def first(self) -> Genes:
        """The first parent."""

    def children(self, parent: Genes) -> Sequence[Child[Genes]]:
        """Edits of `parent`; none when the search is over."""

    def select(self, children: Sequence[Child[Genes]]) -> tuple[Child[Genes], float] | None:
        """The next parent and its score; None if the calls ran out."""

    def entry(self, condition: Condition) -> Entry:
        """The best that was found, for one condition."""


def search(
    method: Method[Any], calls: Callable[[], int], show: Callable[[Generation], None]
) -> list[Generation]:
    """Run `method` to its end, and return the lineage."""
    parent, lineage = method.first(), []
    while (children := method.children(parent)) and (selected := method.select(children)):
        survivor, score = selected
        parent = survivor.genes
        lineage.append(Generation(calls(), score, survivor.edit, str(parent)))
        show(lineage[-1])
    return lineage
