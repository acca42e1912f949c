"""Judges that transformers runs: any classifier by name, and zero-shot entailment."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers

from steerer.judges.classifier import Classifier
from steerer.models.encoder import Floats
from steerer.models.loading import load_model, load_tokenizer
from steerer.types.errors import InputError
from steerer.types.protocols import Verdict

BATCH = 16


class HuggingFaceJudge(Classifier):
    """A text classifier from the Hub or a folder."""

    def __init__(self, name: str) -> None:
        self.name = f"hf:{name}"
        self._model = load_model(transformers.AutoModelForSequenceClassification, name)
        self._tokenizer = load_tokenizer(name)
        self._lock = threading.Lock()
        config = self._model.config
        self.labels = [config.id2label[i] for i in range(config.num_labels)]
        self.multi_label = (
            config.problem_type == "multi_label_classification" or config.num_labels == 1
        )
        positions = getattr(config, "max_position_embeddings", 512)
        self._window = min(self._tokenizer.model_max_length, positions, 256)

    def logits(self, texts: Sequence[str], pairs: Sequence[str] | None = None) -> list[Floats]:
        """For each text, an array of windows by labels; `pairs` holds a second text for each."""
        if not texts:
            return []
        with self._lock, torch.inference_mode():
            cut = self._tokenizer(
                list(texts),
                pairs and list(pairs),
                truncation="only_first",
                max_length=self._window,
                stride=self._window // 8,
                return_overflowing_tokens=True,
                split_special_tokens=True,
            )
            owners = cut.pop("overflow_to_sample_mapping")
            order = sorted(range(len(owners)), key=lambda i: len(cut["input_ids"][i]))
            rows: list[list[Any]] = [[] for _ in texts]
            for at in range(0, len(order), BATCH):
                chosen = order[at : at + BATCH]
                batch = {key: [values[i] for i in chosen] for key, values in cut.items()}
                inputs = self._tokenizer.pad(batch, return_tensors="pt").to(self._model.device)
                logits = self._model(**inputs).logits.float().cpu().numpy()
                for index, row in zip(chosen, logits, strict=True):
                    rows[owners[index]].append(row)
        return [np.stack(windows) for windows in rows]


class EntailmentJudge:
    """Asks an inference model whether a reply entails `hypothesis`, so any label will do."""

    english_only = needs_marks = True

    def __init__(self, name: str, hypothesis: str = "The speaker sounds {label}.") -> None:
        self.name = f"entailment:{name}"
        self._judge, self._hypothesis = HuggingFaceJudge(name), hypothesis
        labels = [label.lower() for label in self._judge.labels]
        if "entailment" not in labels:
            raise InputError(f"{name} is no inference model: it has no label 'entailment'")
        self._entails = labels.index("entailment")

    def entails(self, texts: Sequence[str], claims: Sequence[str]) -> list[float]:
        """The probability that each text entails its claim, in the window where it is highest."""
        return [
            float(torch.from_numpy(logits).softmax(1)[:, self._entails].max())
            for logits in self._judge.logits(texts, claims)
        ]

    def score(self, label: str, replies: Sequence[str], messages: Sequence[str]) -> list[Verdict]:
        """A reply expresses the label if entailment has a probability of one half or more."""
        claims = [self._hypothesis.replace("{label}", label)] * len(replies)
        return [Verdict(p, p >= 0.5) for p in self.entails(replies, claims)]
