"""The proxy's own refusals, in the error shape of the protocol that the client speaks."""

import logging
import math
from typing import Any

from steerer.types.errors import (
    BackendError,
    InputError,
    PolicyError,
    SteererError,
    cause,
)

log = logging.getLogger("steerer.proxy")

_ANTHROPIC_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}


class Refusal(SteererError):
    """An answer that the proxy gives itself. Its message holds no key and no message text."""

    def __init__(self, status: int, code: str, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status, self.code = status, code
        self.headers = {"retry-after": str(math.ceil(retry_after))} if retry_after else {}

    def body(self, anthropic: bool) -> dict[str, Any]:
        """The error as OpenAI or Anthropic would write it."""
        message = f"steerer: {self}"
        server = "api_error" if anthropic else "server_error"
        kind = server if self.status >= 500 else "invalid_request_error"
        if anthropic:
            kind = _ANTHROPIC_TYPES.get(self.status, kind)
            return {"type": "error", "error": {"type": kind, "message": message}}
        return {"error": {"message": message, "type": kind, "param": None, "code": self.code}}


def refusal_for(error: Exception) -> Refusal:
    """What to tell the client of an error. One that is not the client's fault is logged."""
    if isinstance(error, Refusal):
        refusal = error
    elif isinstance(error, InputError) and not isinstance(error, PolicyError):
        refusal = Refusal(400, "invalid_request", str(error))
    elif isinstance(error, BackendError):
        status = error.status if error.status in (400, 429) else None
        refusal = Refusal(status or 502, "backend_failed", str(error), error.retry_after or 0)
        if not error.transient:
            refusal.headers["x-should-retry"] = "false"
    else:
        refusal = Refusal(500, "internal_error", cause(error))
    if refusal.status >= 500:
        log.warning("%s: %s", refusal.code, refusal)
    return refusal
