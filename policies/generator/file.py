"""The generator file: an adapter's weights as safetensors, with a header that names no code."""

import json
from collections.abc import Mapping
from typing import Any, Literal

import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict, Field

from steerer.types.conditions import Kind
from steerer.types.errors import PolicyError, first_line
from steerer.utils.files import PathLike, versioned, write_file

Weights = Mapping[str, torch.Tensor]


class Header(BaseModel):
    """What an adapter needs beside its weights."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal["steerer-generator"] = "steerer-generator"
    version: Literal[1] = 1
    base: str
    """A causal language model, by name or folder."""
    rank: int = Field(default=16, ge=1, le=256)
    prompt_tokens: int = Field(default=40, ge=1, le=128)
    blind: bool = False
    """Whether it reads the condition alone, without the message."""
    systems: dict[Kind, str] = {}
    """The kinds of condition that it was trained on, each with its constant system text."""
    tones: tuple[str, ...] = ()
    record: dict[str, Any] = {}
    """How it was made and what it scored. It has no effect on replies."""

    def serves(self, kind: Kind, name: str) -> bool:
        """Emotions and topics carry over to others of their kind. Tones are too unlike for that."""
        return kind in self.systems and (kind != "tone" or name.casefold() in self.tones)


def save(path: PathLike, header: BaseModel, weights: Weights, *, private: bool = False) -> None:
    """Write a file in one step."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}
    data = safetensors.torch.save(tensors, {"steerer": header.model_dump_json()})
    write_file(path, data, private=private)


def read[Model: BaseModel](path: PathLike, header: type[Model]) -> tuple[Model, Weights]:
    """Read and check a file."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            data = json.loads((file.metadata() or {}).get("steerer", "null"))
            weights = {name: file.get_tensor(name) for name in file.offset_keys()}
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise PolicyError(f"cannot read {path}: {first_line(error)}") from None
    if data is None:
        raise PolicyError(f"{path} holds weights, but not those that steerer train writes")
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise PolicyError(f"{path} is damaged: some of its weights are not numbers")
    return versioned(data, path, header, PolicyError), weights
