"""The `onnx:` backend: converts a model once, keeps it in a cache folder, and runs it."""

import json
import logging
import os
from functools import partial
from pathlib import Path

import transformers

from steerer.adapters.local.backend import LocalBackend
from steerer.adapters.local.formats import causal_format
from steerer.adapters.local.job import Job
from steerer.adapters.onnx.decoder import CHUNK, Decoder
from steerer.adapters.onnx.sampling import Sampler
from steerer.models.cache import converted
from steerer.types.errors import UnfitModelError, needs_extra
from steerer.utils.machine import CORES

logger = logging.getLogger(__name__)


class OnnxBackend(LocalBackend):
    """A Llama-style model, by name or folder, in int8 on the CPU."""

    def __init__(self, model: str | os.PathLike[str], *, batch_size: int = 32) -> None:
        self.model = name = os.path.expanduser(model)
        self.name, self.batch_size = f"onnx:{name}", batch_size
        folder = converted(name, "decoder2", partial(_convert, name))
        settings = json.loads((folder / "engine.json").read_bytes())
        self._defaults = settings["defaults"]
        # Unlike AutoTokenizer, this does not import torch, which takes seconds.
        tokenizer = transformers.TokenizersBackend.from_pretrained(folder)
        ends = self._defaults.get("eos_token_id")
        super().__init__(causal_format(tokenizer), settings["context"], ends)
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
        from steerer.adapters.huggingface import HuggingFaceBackend

        logger.warning("%s. It runs as hf:%s, which is slower.", error, model)
        return HuggingFaceBackend(model)


def _convert(name: str, folder: Path) -> None:
    with needs_extra("local", "The backend onnx:"):
        from steerer.adapters.onnx.convert import convert
    convert(name, folder)
