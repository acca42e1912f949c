"""What the proxy counts. Labels come from fixed lists, but for a few names of models."""

import os
import re

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

from steerer.utils.machine import SHARED_FOLDER

_MOST_MODELS = 50
_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)


class Metrics:
    """One app's counts. With a shared folder, any worker reports the sum of all."""

    def __init__(self) -> None:
        own = self._shown = CollectorRegistry()
        self._shared = SHARED_FOLDER in os.environ
        if self._shared:
            self._shown = CollectorRegistry()
            MultiProcessCollector(self._shown)  # type: ignore[no-untyped-call]
        self._requests = Counter(
            "steerer_requests", "Requests answered.", ("route", "status"), registry=own
        )
        self._replies = Counter(
            "steerer_replies", "Steered, blocked, or why skipped.", ("outcome",), registry=own
        )
        self._seconds = Histogram(
            "steerer_request_seconds",
            "To the last byte.",
            ("route",),
            buckets=_SECONDS,
            registry=own,
        )
        self.in_flight = Gauge(
            "steerer_requests_in_flight", "Requests now.", multiprocess_mode="livesum", registry=own
        )
        labels = ("condition", "model", "group")
        self._judged = Counter("steerer_judged", "Replies judged.", labels, registry=own)
        self._landed = Counter("steerer_landed", "Of those, usable ones.", labels, registry=own)
        self.dropped = Counter("steerer_judging_dropped", "Not judged, under load.", registry=own)
        self._models: set[str] = set()

    def judged(self, condition: str, model: str, group: str, *, landed: bool) -> None:
        """Count one verdict. Only a model that has answered gets here."""
        if len(self._models) < _MOST_MODELS and re.fullmatch(r"[\w./:@+-]{1,100}", model):
            self._models.add(model)
        labels = condition, model if model in self._models else "other", group
        self._landed.labels(*labels).inc(landed)
        self._judged.labels(*labels).inc()

    def record(self, route: str, status: int, outcome: str | None, seconds: float) -> None:
        """Count one request."""
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)
        if outcome:
            self._replies.labels(outcome).inc()

    def page(self) -> bytes:
        """Prometheus's text format."""
        return generate_latest(self._shown)

    def close(self) -> None:
        """Take this worker out of the gauge."""
        if self._shared:
            mark_process_dead(os.getpid())  # type: ignore[no-untyped-call]
