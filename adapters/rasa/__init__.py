"""Rasa: a custom action, an NLG server, and a Rasa bot as a backend.

Only the action needs rasa-sdk, so it is imported when it is first asked for.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from steerer.adapters.rasa.backend import RasaBackend

if TYPE_CHECKING:
    from steerer.adapters.rasa.action import SteerAction

__all__ = ["RasaBackend", "SteerAction"]


def __getattr__(name: str) -> Any:
    if name != "SteerAction":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from steerer.adapters.rasa.action import SteerAction

    return SteerAction
