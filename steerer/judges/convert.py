"""Turns a Hugging Face classifier into an int8 judge, which runs without torch."""

from pathlib import Path
from typing import Any

import torch
import transformers

from steerer.judges.classifier import JudgeFile
from steerer.judges.training import save_judge
from steerer.models.loading import load_model, load_tokenizer
from steerer.types.errors import InputError, first_line

WINDOW = 64
"""Short, so that harmless text cannot dilute an insult in a reply that has no full stops."""


class _Logits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor) -> Any:
        return self.model(input_ids=input_ids).logits


def convert_classifier(name: str, folder: Path) -> None:
    """Write the classifier `name` as the new judge's folder `folder`."""
    kind = transformers.AutoModelForSequenceClassification
    model = load_model(kind, name, "cpu", attn_implementation="eager")
    config = model.config
    file = JudgeFile(
        labels=[config.id2label[i] for i in range(config.num_labels)],
        multi_label=config.problem_type == "multi_label_classification" or config.num_labels == 1,
        window=WINDOW,
    )
    tokenizer_json = load_tokenizer(name).backend_tokenizer.to_str()
    try:
        save_judge(_Logits(model), tokenizer_json, file, folder)
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"cannot convert {name} ({first_line(error)}); use hf:{name}") from error
