"""The `onnx:` backend: converts a model once, keeps it in a cache folder, and runs it."""

import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import transformers

from steerer.adapters.local.backend import Job, LocalBackend
from steerer.adapters.onnx.decoder import Decoder, Sampling
from steerer.models.cache import converted
from steerer.models.export_decoder import FAMILIES, export_decoder
from steerer.models.loading import load_config, load_model, load_tokenizer
from steerer.types.errors import InputError
from steerer.utils.machine import CORES

MOST_CONTEXT = 32768
_DEFAULTS = {"do_sample": False, "temperature": 1.0, "top_k": 50, "top_p": 1.0}


class OnnxBackend(LocalBackend):
    """A Llama-style model, by name or folder, in int8 on the CPU."""

    def __init__(self, model: str | os.PathLike[str], *, batch_size: int = 32) -> None:
        self.model = name = os.path.expanduser(model)
        self.name, self.batch_size = f"onnx:{name}", batch_size
        config = load_config(name)
        if config.model_type not in FAMILIES or config.hidden_act != "silu":
            raise InputError(
                f"onnx: runs {', '.join(FAMILIES)} models, and this one is {config.model_type}; "
                f"use hf:{name}"
            )
        self._defaults: Any = transformers.GenerationConfig.from_model_config(config)
        with suppress(OSError):
            self._defaults = transformers.GenerationConfig.from_pretrained(name)
        super().__init__(config, self._defaults, load_tokenizer(name))
        self.context = min(self.context, MOST_CONTEXT)
        self._vocabulary: int = config.vocab_size
        folder = converted(name, "decoder1", partial(_convert, name, self.context))
        self._decoder = Decoder(folder / "model.onnx", CORES)

    def generate(
        self, jobs: list[Job], options: Mapping[str, Any], cancelled: threading.Event
    ) -> None:
        """Finish the jobs."""
        self._decoder.run(jobs, self._sampling(options), self.batch_size, cancelled)

    def _sampling(self, asked: Mapping[str, Any]) -> Sampling:
        if unknown := asked.keys() - _DEFAULTS.keys():
            raise ValueError(f"{min(unknown)} works only with hf:{self.model}")
        chosen = _DEFAULTS | self._defaults.to_diff_dict() | ({"do_sample": True} if asked else {})
        chosen |= asked
        if chosen["temperature"] < 0 or chosen["top_k"] < 0 or not 0 <= chosen["top_p"] <= 1:
            raise ValueError("temperature and top_k cannot be negative, and top_p is from 0 to 1")
        samples = chosen["do_sample"] and chosen["temperature"] > 0
        top_k = min(chosen["top_k"] or self._vocabulary, self._vocabulary) if samples else 1
        return Sampling(chosen["temperature"], top_k, chosen["top_p"])


def _convert(name: str, context: int, folder: Path) -> None:
    folder.mkdir()
    model = load_model(transformers.AutoModelForCausalLM, name, "cpu")
    export_decoder(model, context, folder / "model.onnx")
