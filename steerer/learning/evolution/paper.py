"""The method of Menchaca Resendiz and Klinger: one template, edited a token at a time."""

from collections.abc import Iterable, Sequence
from itertools import product
from statistics import fmean

import torch
import transformers

from steerer.evaluation.bleu import bleu
from steerer.evaluation.samples import Sample
from steerer.evaluation.scoreboard import macro_f1
from steerer.evaluation.trials import Evaluator, Trial
from steerer.learning.evolution.loop import Child
from steerer.models.loading import load_model, load_tokenizer
from steerer.policies.instruction.file import Entry, TurnPrompt
from steerer.policies.instruction.policy import Instruction
from steerer.policies.instruction.template import fill, slots
from steerer.types.conditions import Condition
from steerer.types.errors import PolicyError

FILLER = "FacebookAI/roberta-base"
MOST_BLEU = 0.2
MESSAGES_A_CONDITION = 3


class Filler:
    """A masked language model's most probable token."""

    def __init__(self, name: str) -> None:
        self._model = load_model(transformers.AutoModelForMaskedLM, name)
        self._tokenizer = load_tokenizer(name)

    @torch.inference_mode()
    def __call__(self, before: Sequence[str], after: Sequence[str]) -> str:
        """The token for the gap between two runs of words."""
        tokenizer = self._tokenizer
        inputs = tokenizer(" ".join([*before, tokenizer.mask_token, *after]), return_tensors="pt")
        gap = inputs["input_ids"][0].tolist().index(tokenizer.mask_token_id)
        logits = self._model(**inputs.to(self._model.device)).logits[0, gap]
        logits[tokenizer.all_special_ids] = -torch.inf
        return str(tokenizer.decode(logits.argmax())).strip()


class PaperMethod:
    """(1, λ) selection on macro-F1: the parent never competes with its children."""

    def __init__(
        self,
        evaluator: Evaluator,
        conditions: Sequence[Condition],
        samples: Sequence[Sample],
        template: str,
        iterations: int,
    ) -> None:
        self._evaluator, self._conditions = evaluator, conditions
        self._template, self._iterations, self._filler = template, iterations, Filler(FILLER)
        self._cases = _cases(conditions, samples)
        self._survivors: dict[str, float] = {}
        self._iteration = -1

    def first(self) -> str:
        """The seed template."""
        return self._template

    def children(self, parent: str) -> list[Child[str]]:
        """Add, replace and remove at every token. The slot is never replaced or removed."""
        self._iteration += 1
        if not self._iteration:
            return [Child(parent, "seed")]
        # The earliest of equals is returned, so nothing can follow a perfect score.
        if self._iteration > self._iterations or max(self._survivors.values()) == 1:
            return []
        tokens = parent.split()
        shown = [fill(token, self._conditions[0]) for token in tokens]
        edits = {}
        for at in range(len(tokens) + 1):
            if new := self._filler(shown[:at], shown[at:]):
                edits[(*tokens[:at], new, *tokens[at:])] = f"add {new!r}"
            if at < len(tokens) and not slots(old := tokens[at]):
                if new := self._filler(shown[:at], shown[at + 1 :]):
                    edits[(*tokens[:at], new, *tokens[at + 1 :])] = f"replace {old!r} by {new!r}"
                edits[(*tokens[:at], *tokens[at + 1 :])] = f"remove {old!r}"
        edits.pop(tuple(tokens), None)
        return [Child(" ".join(child), edit) for child, edit in edits.items()]

    def select(self, children: Sequence[Child[str]]) -> tuple[Child[str], float] | None:
        """Score every child in full, and drop those whose replies paraphrase the prompt."""
        scored = []
        for child in children:
            policy = Instruction(child.genes, "before")
            trials = self._evaluator.run([Trial(policy, c, s) for s, c in self._cases])
            if not all(trial.reply for trial in trials):
                continue
            trials = [choice for trial in trials for choice in (trial, *trial.others)]
            replies = [(t.text, fill(child.genes, t.condition)) for t in trials]
            # A word-for-word copy of the prompt arrives empty, since the turn removes it.
            likeness = [bleu(text, prompt) if text.strip() else 1 for text, prompt in replies]
            if not self._iteration or fmean(likeness) <= MOST_BLEU:
                scored.append((child, macro_f1(trials)))
        if not scored:
            return None
        best = max(scored, key=lambda pair: pair[1])
        self._survivors[best[0].genes] = best[1]
        return best

    def entry(self, condition: Condition) -> Entry:
        """The best survivor of all iterations."""
        best = max(self._survivors, key=self._survivors.__getitem__, default=self._template)
        return Entry(turns=(TurnPrompt(before=best),))


def _cases(
    conditions: Sequence[Condition], samples: Sequence[Sample]
) -> list[tuple[Sample, Condition]]:
    """What every child is scored on: each condition on the same few messages."""
    chat = [sample for sample in samples if not sample.expected] or samples
    return list(product(chat[:MESSAGES_A_CONDITION], conditions))


def template_of(entries: Iterable[Entry]) -> str:
    """The one template that the conditions start from."""
    texts = {text for e in entries for text in (e.system, *(t.before + t.after for t in e.turns))}
    if len(texts := texts - {""}) != 1:
        raise PolicyError("the paper's method starts from one template: give one, or no policy")
    return texts.pop()


def cost(template: str, conditions: Sequence[Condition], samples: Sequence[Sample]) -> int:
    """The most calls that the seed and its children take."""
    return 3 * len(template.split()) * len(_cases(conditions, samples))
