"""Steers a chat API from outside the application: as a server, or around its SDK's client."""

from steerer.proxy.app import Proxy
from steerer.proxy.client import wrap

__all__ = ["Proxy", "wrap"]
