"""Loads Hugging Face models: safetensors only, no remote code, and one line when it fails."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from steerer.models.cache import NOT_FOUND
from steerer.types.errors import BackendError, first_line

if hasattr(os, "register_at_fork"):  # OpenMP's threads do not survive a fork, and torch would hang
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def best_device() -> str:
    """CUDA, else Apple's MPS, else the CPU."""
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def has_fast_bfloat16(device: str) -> bool:
    """Whether a kind of device multiplies bfloat16 in hardware."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Explain a model that does not load. Downloads show progress; reading weights does not."""
    hooks: Any = transformers.utils.logging
    previous = hooks.set_tqdm_hook(lambda bar, args, kw: bar(*args, **{**kw, "disable": True}))
    try:
        yield
    except Exception as error:
        if os.path.exists(name) or not isinstance(error, OSError) or "safetensors" in str(error):
            reason = first_line(error)
        else:
            reason = NOT_FOUND
        raise BackendError(f"cannot load the model {name}: {reason}") from error
    finally:
        hooks.set_tqdm_hook(previous)


def load_config(name: str) -> Any:
    """A model's config."""
    with loading(name):
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)


def load_tokenizer(name: str) -> Any:
    """A model's tokenizer."""
    with loading(name):
        return transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)


def load_model(
    kind: Any, name: str, device: str | None = None, dtype: str | None = None, **settings: Any
) -> Any:
    """A model of the given `Auto` class. CPUs get float32, since most are slow at half floats."""
    device = device or best_device()
    with loading(name):
        model = kind.from_pretrained(
            name,
            dtype=dtype or ("float32" if device == "cpu" else "auto"),
            use_safetensors=True,
            trust_remote_code=False,
            **settings,
        )
        return model.to(device).eval()
