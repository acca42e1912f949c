"""The server's log, as lines or as JSON. It never holds a message or a key."""

import json
import logging
from datetime import UTC, datetime

from steerer.wire.errors import log


def log_request(route: str, status: int, seconds: float, about: dict[str, str | None]) -> None:
    """One line for each request. `about` has its id and outcome, and how it was steered."""
    fields = {"route": route, "status": status, "ms": round(seconds * 1000, 1), **about}
    line = route, status, about.get("outcome") or "-", seconds * 1000, about["request_id"]
    log.info("%s %d %s %.0f ms %s", *line, extra={"fields": fields})


class JsonFormatter(logging.Formatter):
    """One object a line: a request's fields, or any other event's text."""

    def format(self, record: logging.LogRecord) -> str:
        """The line."""
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = getattr(record, "fields", None) or {"event": super().format(record)}
        return json.dumps({"time": time, "level": record.levelname.lower(), **fields})
