"""Which judge judges each part of a condition, and what their verdicts add up to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from steerer.judges.classifier import verdict
from steerer.judges.language import is_english
from steerer.judges.reply import ReplyJudge
from steerer.types.conditions import Condition, Kind
from steerer.types.protocols import Judge, Verdict, Verdicts
from steerer.utils.bridge import wait


@dataclass(frozen=True, eq=False)
class Panel:
    """The user's `own` judge for the parts that it knows, and the `default` one for the others."""

    own: Judge | None
    default: Callable[[Kind], Judge]

    def judge(self, condition: Condition, kind: Kind) -> Judge:
        """The judge of one part."""
        return self.own if self.own and self._goes_to_own(condition, kind) else self.default(kind)

    def judges(self, condition: Condition) -> list[Judge]:
        """The judge of each part."""
        return [self.judge(condition, kind) for kind in condition.parts]

    def _goes_to_own(self, condition: Condition, kind: Kind) -> bool:
        """The user's judge gets the parts that it knows, or the first if it claims to know none."""
        knows = getattr(self.own, "knows", lambda kind, label: True)
        known = [k for k, label in condition.parts.items() if knows(k, label)]
        return kind in (known or list(condition.parts)[:1])

    def check(self, condition: Condition) -> None:
        """Refuse a label that the user's judge lacks, before a call is paid for."""
        labels = getattr(self.own, "labels", ())
        for kind, label in condition.parts.items():
            if labels and self._goes_to_own(condition, kind):
                verdict(dict.fromkeys(labels, 0), label)

    def scorers(self, condition: Condition, *, marks: bool = True) -> list[Callable[..., Verdicts]]:
        """For each part, a function from replies and their messages to verdicts.

        With `marks`, one more follows if no other reads whether a reply is sound and helps. The
        user's own function or class needs none: it decides alone.
        """
        kinds: list[Kind | None] = [*condition.parts]
        own = self.own and any(self._goes_to_own(condition, kind) for kind in condition.parts)
        decided = own and not getattr(self.own, "needs_marks", False)
        by_default = condition.emotion and not (
            self.own and self._goes_to_own(condition, "emotion")
        )
        if marks and not (decided or by_default):
            kinds.append(None)
        return [_Scorer(self, condition, kind) for kind in kinds]

    def combined(
        self, condition: Condition, reply: str, message: str, verdicts: Sequence[Verdict | None]
    ) -> Verdict | None:
        """A reply is as good as its weakest part. None if a judge could not read it."""
        count, english = len(condition.parts), is_english(reply)
        parts = [verdict for verdict in verdicts[:count] if verdict]
        english_only = (getattr(judge, "english_only", False) for judge in self.judges(condition))
        if len(parts) < count or (not english and any(english_only)):
            return None
        marked = verdicts if english and message else parts
        marks = next((verdict.marks for verdict in marked if verdict and verdict.marks), None)
        score, expressed = min(v.score for v in parts), all(v.expressed for v in parts)
        return Verdict(score, expressed, parts[0].top, marks)

    def verdicts(
        self, condition: Condition, replies: Sequence[str], messages: Sequence[str]
    ) -> list[Verdict | None]:
        """The verdict on each reply, for the whole condition."""
        parts = [wait(scorer(replies, messages)) for scorer in self.scorers(condition)]
        cases = zip(replies, messages, zip(*parts, strict=True), strict=True)
        return [self.combined(condition, *case) for case in cases]


@dataclass(frozen=True)
class _Scorer:
    """Equal ones can share a batch. A default judge is loaded only when it is called."""

    panel: Panel
    condition: Condition
    kind: Kind | None

    def __call__(self, replies: Sequence[str], messages: Sequence[str]) -> Verdicts:
        if self.kind is None:
            return ReplyJudge().score(None, replies, messages)
        judge = self.panel.judge(self.condition, self.kind)
        return judge.score(self.condition.parts[self.kind], replies, messages)
