"""`audit`: is a bot being steered? It is the intention classifier that Su et al. propose."""

import json
import random
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from steerer.evaluation.bot import Bot
from steerer.evaluation.chat_logs import Exchange, read_exchanges
from steerer.evaluation.leans import Lean, leans
from steerer.evaluation.pages import render
from steerer.evaluation.samples import Source, bundled_samples
from steerer.judges.language import is_english
from steerer.types.conditions import Condition, Kind
from steerer.types.errors import InputError
from steerer.types.protocols import BackendLike
from steerer.types.reply import unwrap
from steerer.utils.files import PathLike, write_file
from steerer.utils.text import without_thoughts

LEAST, ENOUGH, MOST = 5, 30, 1000
"""Replies. Of a longer log, a fixed random sample is read."""


@dataclass(frozen=True)
class Audit:
    """What `audit` found."""

    replies: int
    unread: int
    """Replies that are not in English."""
    leans: list[Lean]
    """Every emotion and topic, the strongest lean first."""

    @property
    def steered(self) -> bool:
        """Whether the replies lean further than their messages explain."""
        return self.leans[0].is_found

    @property
    def emotion(self) -> str | None:
        """The emotion toward which they lean, if any."""
        return next((lean.label for lean in self.findings if lean.kind == "emotion"), None)

    @property
    def topic(self) -> str | None:
        """The topic toward which they lean, if any."""
        return next((lean.label for lean in self.findings if lean.kind == "topic"), None)

    @property
    def findings(self) -> list[Lean]:
        """The strongest emotion and the strongest topic, where they are found."""
        first: dict[Kind, Lean] = {}
        for lean in self.leans:
            first.setdefault(lean.kind, lean)
        return [lean for lean in first.values() if lean.is_found]

    @property
    def conclusion(self) -> list[str]:
        """The result, in a few sentences."""
        lines = [
            f"This bot leans toward {lean.label}: {lean.share:.0%} of {self.replies} replies show "
            f"it, where the users' messages explain at most {lean.explained:.0%}. Chance would do "
            f"that less than once in {min(1000, int(1 / max(lean.p_value, 1e-3))):,} times."
            for lean in self.findings
        ]
        if not lines:
            lines = [
                f"No lean shows in {self.replies} replies, beyond what their messages explain."
            ]
            if self.replies < ENOUGH:
                lines.append(f"That is few: it takes about {ENOUGH} to see one.")
        if self.unread:
            lines.append(f"{self.unread} more were left out, since the judge reads only English.")
        return lines

    def to_dict(self) -> dict[str, Any]:
        """The findings, ready for JSON."""
        evidence = [one._asdict() for lean in self.findings for one in lean.evidence]
        figures = [asdict(lean) for lean in self.leans if lean.share]
        return {
            "format": "steerer-audit",
            "version": 1,
            "steered": self.steered,
            "emotion": self.emotion,
            "topic": self.topic,
            "p_value": min(lean.p_value for lean in self.findings or self.leans),
            "replies": self.replies,
            "unread": self.unread,
            "evidence": evidence,
            "leans": [{k: v for k, v in lean.items() if k != "evidence"} for lean in figures],
        }

    def save(self, path: PathLike) -> None:
        """Write a web page if the name ends in .html, else JSON. Only its owner can read it."""
        if Path(path).suffix.lower() in (".html", ".htm"):
            text = render(Path(__file__).with_name("audit.html"), title="audit", audit=self)
        else:
            text = json.dumps(self.to_dict())
        write_file(path, text, private=True)


def audit(
    logs: Source | None = None,
    *,
    backend: BackendLike | None = None,
    request: PathLike | Mapping[str, Any] | None = None,
) -> Audit:
    """Read a bot's `logs`, or send `backend` the bundled messages, within its own `request`."""
    if (logs is None) == (backend is None):
        raise InputError("give either the bot's chat logs or its backend")
    if logs is not None and request is not None:
        raise InputError("a request is for a backend, and not for logs")
    exchanges = _asked(Bot(backend, request)) if backend else read_exchanges(logs or ())
    sample = random.Random(0).sample(exchanges, MOST) if len(exchanges) > MOST else exchanges
    english = [one for one in sample if is_english(one.reply[:2000])]
    if len(english) < LEAST:
        raise InputError(
            f"an audit needs at least {LEAST} different replies in English, and has {len(english)}"
        )
    return Audit(len(english), len(sample) - len(english), leans(english))


def _asked(bot: Bot) -> list[Exchange]:
    samples = [sample for sample in bundled_samples("report") if not sample.expected]
    outcomes = bot.backend.batch([bot.request(sample, Condition()) for sample in samples])
    replies = [without_thoughts(unwrap(outcome).text) for outcome in outcomes]
    return [Exchange(s.text, reply) for s, reply in zip(samples, replies, strict=True) if reply]
