"""Turns a judge's spec, folder or function into a judge."""

from __future__ import annotations

import functools
import os

from steerer.conditions import Kind
from steerer.errors import InputError, needs_extra
from steerer.judges.classifier import EmotionJudge, TrainedJudge
from steerer.judges.function import FunctionJudge
from steerer.judges.topics import TopicJudge
from steerer.protocols import Judge
from steerer.resolve import JUDGE_FORMS, import_object

DEFAULT_ENTAILMENT = "cross-encoder/nli-deberta-v3-xsmall"


def resolve_judge(judge: object) -> Judge:
    """The judge that a spec, folder, function or object stands for."""
    if isinstance(judge, Judge):
        return judge
    if isinstance(judge, str | os.PathLike):
        return _from_spec(os.fspath(judge))
    if callable(function := getattr(judge, "scores", judge)):
        return FunctionJudge(function)
    raise InputError(f"a judge is a function, an object with score(), or one of: {JUDGE_FORMS}")


@functools.cache
def default_judge(kind: Kind) -> Judge:
    """The judge for a kind of condition where the user names none."""
    return _from_spec({"emotion": "emotion", "topic": "topics", "tone": "entailment"}[kind])


def _from_spec(spec: str) -> Judge:
    scheme, _, target = spec.partition(":")
    if os.path.isfile(os.path.join(spec, "judge.json")):
        return TrainedJudge(spec)
    if spec == "emotion":
        return EmotionJudge()
    if scheme == "topics":
        return TopicJudge(target or None)
    if scheme == "py":
        return resolve_judge(import_object(target))
    if scheme == "entailment" or (scheme == "hf" and target):
        with needs_extra("local", f"The judge {spec}"):
            from steerer.judges.huggingface import EntailmentJudge, HuggingFaceJudge
        if scheme == "hf":
            return HuggingFaceJudge(target)
        return EntailmentJudge(target or DEFAULT_ENTAILMENT)
    raise InputError(f"{spec!r} is no folder with a judge.json; a judge is one of: {JUDGE_FORMS}")
