"""Rasa: a custom action, an NLG server, and a Rasa bot as a backend.

Only the action needs rasa-sdk, so it is imported when it is first asked for.
"""

from typing import TYPE_CHECKING

from steerer.adapters.rasa.backend import RasaBackend
from steerer.utils.specs import lazy_names

if TYPE_CHECKING:
    from steerer.adapters.rasa.action import SteerAction

__all__ = ["RasaBackend", "SteerAction"]

__getattr__ = lazy_names(__name__, {"SteerAction": ".action"})
