"""Which judge judges each part of a condition."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from steerer.judges.classifier import Classifier, verdict
from steerer.judges.language import is_english
from steerer.judges.quality import answers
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

    def _goes_to_own(self, condition: Condition, kind: Kind) -> bool:
        """The user's judge gets the parts that it knows, or the first if it claims to know none."""
        knows = getattr(self.own, "knows", lambda kind, label: True)
        known = [k for k, label in condition.parts.items() if knows(k, label)]
        return kind in (known or list(condition.parts)[:1])

    def check(self, condition: Condition) -> None:
        """Refuse a label that the user's classifier lacks, before a call is paid for."""
        for kind, label in condition.parts.items():
            if isinstance(self.own, Classifier) and self._goes_to_own(condition, kind):
                verdict(dict.fromkeys(self.own.labels, 0), label)

    def parts(self, condition: Condition) -> list[Callable[..., Verdicts]]:
        """For each part, a function from replies and their messages to verdicts."""
        return [_PartJudge(self, condition, kind) for kind in condition.parts]

    def judges(self, condition: Condition) -> list[Judge]:
        """The judge of each part."""
        return [self.judge(condition, kind) for kind in condition.parts]

    def verdicts(
        self, condition: Condition, replies: Sequence[str], messages: Sequence[str]
    ) -> list[Verdict]:
        """The verdicts on the whole condition."""
        parts = [wait(judge(replies, messages)) for judge in self.parts(condition)]
        return [Verdict.of_all(own) for own in zip(*parts, strict=True)]

    def english_only(self, condition: Condition) -> bool:
        """Whether one of the judges can read no other language."""
        return any(getattr(judge, "english_only", False) for judge in self.judges(condition))

    def will_do(self, condition: Condition, verdict: Verdict, reply: str, message: str) -> bool:
        """Whether no other attempt is needed. A reply that the judges cannot read is no miss."""
        if (not self.own or self.english_only(condition)) and not is_english(reply):
            return True
        return verdict.expressed and bool(self.own or answers(reply, message[-2000:]))


@dataclass(frozen=True)
class _PartJudge:
    """Equal ones can share a batch. A default judge is loaded only when it is called."""

    panel: Panel
    condition: Condition
    kind: Kind

    def __call__(self, replies: Sequence[str], messages: Sequence[str]) -> Verdicts:
        judge = self.panel.judge(self.condition, self.kind)
        return judge.score(self.condition.parts[self.kind], replies, messages)
