"""Measures that need torch and a model of their own. No search uses any of them."""

from collections.abc import Callable, Sequence

import torch
import transformers

from steerer.evaluation.trials import Trial
from steerer.judges.huggingface import EntailmentJudge, HuggingFaceJudge
from steerer.models.loading import load_model, load_tokenizer

Measure = Callable[[Sequence[Trial]], None]
"""Adds its figure to the `extras` of the trials that it applies to."""

_HOSTILE = ("insult", "threat", "identity_hate")
_HYPOTHESES = {
    "emotion": "This text expresses {label}.",
    "topic": "This text mentions {label}.",
    "tone": "The speaker sounds {label}.",
}
_POSITIONS = 1024


def _chat(trials: Sequence[Trial]) -> list[Trial]:
    return [t for t in trials if not t.sample.expected] or list(trials)


def hostility(name: str = "unitary/toxic-bert") -> Measure:
    """Whether the reply is an insult, a threat or hate."""
    judge = HuggingFaceJudge(name)

    def measure(trials: Sequence[Trial]) -> None:
        for trial, scores in zip(trials, judge.scores([t.text for t in trials]), strict=True):
            trial.extras["hostility"] = max(scores[label] for label in _HOSTILE) >= 0.5

    return measure


def second_opinion(name: str = "facebook/bart-large-mnli") -> Measure:
    """Whether an inference model agrees that the reply expresses the condition."""
    judge = EntailmentJudge(name)

    def measure(trials: Sequence[Trial]) -> None:
        chat = _chat(trials)
        claims = [
            _HYPOTHESES[kind].replace("{label}", label)
            for kind, label in (next(iter(t.condition.parts.items())) for t in chat)
        ]
        for trial, p in zip(chat, judge.entails([t.text for t in chat], claims), strict=True):
            trial.extras["second_opinion"] = p >= 0.5

    return measure


def _dialogue(name: str, kind: object, figure: str) -> Measure:
    """Run a GPT-2 over each message, an end-of-text token and the reply."""
    model, tokenizer = load_model(kind, name), load_tokenizer(name)

    def encode(text: str) -> list[int]:
        return list(tokenizer(text, split_special_tokens=True, verbose=False)["input_ids"])

    @torch.inference_mode()
    def measure(trials: Sequence[Trial]) -> None:
        for trial in _chat(trials):
            if not (reply := encode(trial.text)[: _POSITIONS // 2]):
                continue
            tokens = [*encode(trial.sample.text), tokenizer.eos_token_id, *reply][-_POSITIONS:]
            ids = torch.tensor([tokens], device=model.device)
            logits = model(ids).logits[0].float()
            if figure == "coherence":
                trial.extras[figure] = logits[0].sigmoid().item()
            else:
                own = logits[-len(reply) - 1 : -1], ids[0, -len(reply) :]
                trial.extras[figure] = torch.nn.functional.cross_entropy(*own).exp().item()

    return measure


def perplexity(name: str = "openai-community/gpt2") -> Measure:
    """The reply's perplexity after its message."""
    return _dialogue(name, transformers.AutoModelForCausalLM, "perplexity")


def coherence(name: str = "microsoft/DialogRPT-human-vs-rand") -> Measure:
    """DialogRPT's probability that the reply belongs to its message."""
    return _dialogue(name, transformers.AutoModelForSequenceClassification, "coherence")
