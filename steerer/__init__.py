"""Make any chatbot reply with a chosen emotion or topic, by adding a learned prompt."""

import os
from typing import TYPE_CHECKING

from steerer.settings import Settings
from steerer.types.conditions import EMOTIONS, Condition
from steerer.types.errors import (
    BackendError,
    BatchError,
    InputError,
    MissingExtraError,
    PolicyError,
    SteererError,
)
from steerer.types.messages import Message, Prompt
from steerer.types.protocols import Backend, Judge, Marks, Policy, Verdict
from steerer.types.reply import Completion, Reply, Skip, Usage
from steerer.types.request import Request
from steerer.utils.specs import lazy_names

if TYPE_CHECKING:
    from steerer.adapters.base import BaseBackend
    from steerer.core import Steerer
    from steerer.evaluation import evaluate
    from steerer.evaluation.audit import audit
    from steerer.learning.evolution.evolve import evolve
    from steerer.learning.generator.train import train
    from steerer.turn.streams import AsyncStream, Stream

__version__ = "0.1.0"

# ONNX Runtime reports its use to Microsoft unless this is set before its import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__getattr__ = lazy_names(
    __name__,
    {
        "BaseBackend": ".adapters.base",
        "Steerer": ".core",
        "audit": ".evaluation.audit",
        "evaluate": ".evaluation",
        "evolve": ".learning.evolution.evolve",
        "train": ".learning.generator.train",
        "AsyncStream": ".turn.streams",
        "Stream": ".turn.streams",
    },
)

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
    "Marks",
    "Message",
    "MissingExtraError",
    "Policy",
    "PolicyError",
    "Prompt",
    "Reply",
    "Request",
    "Settings",
    "Skip",
    "Steerer",
    "SteererError",
    "Stream",
    "Usage",
    "Verdict",
    "audit",
    "evaluate",
    "evolve",
    "train",
]
