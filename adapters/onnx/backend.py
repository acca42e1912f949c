"""The `onnx:` backend: converts a model once, keeps it in a cache folder, and runs it."""

import logging
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import transformers

from steerer.adapters.huggingface import HuggingFaceBackend
from steerer.adapters.local.backend import LocalBackend
from steerer.adapters.local.job import Job
from steerer.adapters.onnx.decoder import CHUNK, Decoder
from steerer.adapters.onnx.sampling import DEFAULTS, Sampler
from steerer.models.cache import converted
from steerer.models.export_decoder import export_decoder, obstacle
from steerer.models.loading import load_config, load_model, load_tokenizer
from steerer.types.errors import InputError
from steerer.utils.machine import CORES

logger = logging.getLogger(__name__)

MOST_CONTEXT = 32768
_NO_MATTER = re.compile(r"_.*|.*_token_id|max_(length|new_tokens)|.*cache.*|output_.*|.*_version")
"""Those of a model's generation settings that choose no token."""


class UnfitModelError(InputError):
    """A model that transformers may run, and this engine cannot."""


class OnnxBackend(LocalBackend):
    """A Llama-style model, by name or folder, in int8 on the CPU."""

    def __init__(self, model: str | os.PathLike[str], *, batch_size: int = 32) -> None:
        self.model = name = os.path.expanduser(model)
        self.name, self.batch_size = f"onnx:{name}", batch_size
        config = load_config(name)
        generation: Any = transformers.GenerationConfig.from_model_config(config)
        with suppress(OSError):
            generation = transformers.GenerationConfig.from_pretrained(name)
        self._defaults = generation.to_diff_dict()
        if reason := obstacle(config) or _foreign_default(self._defaults):
            raise UnfitModelError(f"onnx: cannot run {name}, since {reason}")
        super().__init__(config, generation, load_tokenizer(name))
        # Up to its window's length, a model with sliding attention is like any other.
        window = getattr(config, "sliding_window", None) or MOST_CONTEXT
        self.context = min(self.context, MOST_CONTEXT, window)
        folder = converted(name, "decoder2", partial(_convert, name, self.context))
        self._decoder = Decoder(folder / "model.onnx", CORES)

    def advance(self, jobs: list[Job]) -> None:
        """Read some of the waiting prompts, then add a token to each running reply."""
        decoder = self._decoder
        decoder.release()
        read, running = decoder.read(), set(decoder.jobs)
        for job in jobs:
            if job in running or job.over:
                continue
            with self.failing([job.call]):
                sampler = Sampler(job, self._defaults)
                if read >= CHUNK or not decoder.admit(job, sampler, self.batch_size):
                    break
                read += decoder.read()
        decoder.write()


def fastest_backend(model: str) -> LocalBackend:
    """What `onnx:` stands for: this engine or, with a warning, transformers."""
    try:
        return OnnxBackend(model)
    except UnfitModelError as error:
        logger.warning("%s. It runs as hf:%s, which is slower.", error, model)
        return HuggingFaceBackend(model)


def _foreign_default(defaults: Mapping[str, Any]) -> str | None:
    usual = {"num_beams": 1, "length_penalty": 1, "typical_p": 1, "num_return_sequences": 1}
    for name, value in defaults.items():
        if (
            value
            and value != usual.get(name)
            and not (name in DEFAULTS or _NO_MATTER.fullmatch(name))
        ):
            return f"it sets {name}"
    return None


def _convert(name: str, context: int, folder: Path) -> None:
    logger.warning("Converting %s to int8. This happens once.", name)
    folder.mkdir()
    model = load_model(transformers.AutoModelForCausalLM, name, "cpu", "auto")
    export_decoder(model, context, folder / "model.onnx")
