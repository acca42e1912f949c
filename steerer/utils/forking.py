"""Keeps a forked worker off its parent's connections, where it would read others' replies."""

import os
from typing import Any
from weakref import WeakSet

_pools: WeakSet[Any] = WeakSet()


def fork_safe[Client](client: Client) -> Client:
    """Have an SDK's client open connections of its own after a fork."""
    http = getattr(client, "_client", None)
    transports: Any = (getattr(http, "_transport", None), *getattr(http, "_mounts", {}).values())
    _pools.update(transport._pool for transport in transports if hasattr(transport, "_pool"))
    return client


def _forget_connections() -> None:
    # httpx2 has no public way to do this, and closing them would hang up on the parent too.
    for pool in _pools:
        pool._connections.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_connections)
