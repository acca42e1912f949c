"""Make any chatbot reply with a chosen emotion or topic, by adding a learned prompt."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from steerer.backend import BaseBackend
from steerer.conditions import EMOTIONS, Condition
from steerer.core import Steerer
from steerer.errors import (
    BackendError,
    BatchError,
    InputError,
    MissingExtraError,
    PolicyError,
    SteererError,
)
from steerer.messages import Message, Prompt
from steerer.protocols import Backend, Judge, Policy, Request, Verdict
from steerer.reply import Completion, Reply, Usage
from steerer.streams import AsyncStream, Stream

if TYPE_CHECKING:
    from steerer.evaluation import evaluate
    from steerer.policies.generator import train
    from steerer.policies.instruction.evolution import evolve

__version__ = "0.1.0"

# ONNX Runtime reports its use to Microsoft unless this is set before its import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_LAZY = {
    "evaluate": "steerer.evaluation",
    "evolve": "steerer.policies.instruction.evolution",
    "train": "steerer.policies.generator",
}


def __getattr__(name: str) -> object:
    """These bring ONNX Runtime with them, so they load on first use."""
    if name not in _LAZY:
        raise AttributeError(f"module 'steerer' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


__all__ = [
    "EMOTIONS",
    "AsyncStream",
    "Backend",
    "BackendError",
    "BaseBackend",
    "BatchError",
    "Completion",
    "Condition",
    "InputError",
    "Judge",
    "Message",
    "MissingExtraError",
    "Policy",
    "PolicyError",
    "Prompt",
    "Reply",
    "Request",
    "Steerer",
    "SteererError",
    "Stream",
    "Usage",
    "Verdict",
    "evaluate",
    "evolve",
    "train",
]
