"""Writes the folder from which the fast engine runs a model. Only this step needs torch."""

import json
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import transformers

from steerer.adapters.onnx.sampling import DEFAULTS
from steerer.models.export_decoder import export_decoder, obstacle
from steerer.models.loading import load_config, load_model, load_tokenizer
from steerer.types.errors import UnfitModelError

logger = logging.getLogger(__name__)

MOST_CONTEXT = 32768
_NO_MATTER = re.compile(r"_.*|.*_token_id|max_(length|new_tokens)|.*cache.*|output_.*|.*_version")
"""Those of a model's generation settings that choose no token."""
_NO_EFFECT = {"num_beams": 1, "length_penalty": 1, "typical_p": 1, "num_return_sequences": 1}


def convert(name: str, folder: Path) -> None:
    """The graph and its weights, the tokenizer, and `engine.json` with the model's settings."""
    config = load_config(name)
    generation: Any = transformers.GenerationConfig.from_model_config(config)
    with suppress(OSError):
        generation = transformers.GenerationConfig.from_pretrained(name)
    defaults = generation.to_diff_dict()
    if reason := obstacle(config) or _foreign_default(defaults):
        raise UnfitModelError(f"onnx: cannot run {name}, since {reason}")
    # Up to its window's length, a model with sliding attention is like any other.
    window = getattr(config, "sliding_window", None) or MOST_CONTEXT
    context = min(config.max_position_embeddings, MOST_CONTEXT, window)
    load_tokenizer(name).save_pretrained(folder)
    (folder / "engine.json").write_text(json.dumps({"context": context, "defaults": defaults}))
    model = load_model(transformers.AutoModelForCausalLM, name, "cpu", "auto")
    logger.warning("Converting %s to int8. This happens once.", name)
    export_decoder(model, context, folder / "model.onnx")


def _foreign_default(defaults: Mapping[str, Any]) -> str | None:
    for name, value in defaults.items():
        known = name in DEFAULTS or _NO_MATTER.fullmatch(name)
        if value and value != _NO_EFFECT.get(name) and not known:
            return f"it sets {name}"
    return None
