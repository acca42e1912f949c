"""The `ray:` backend: replicas of a local model on a Ray cluster, which share its batches."""

import logging
import os
import queue
import socket
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError

from steerer.adapters.base import BaseBackend
from steerer.types.errors import (
    BackendError,
    InputError,
    SteererError,
    describe,
    first_line,
    needs_extra,
)
from steerer.types.reply import Completion, Outcome, unwrap
from steerer.types.request import Request
from steerer.utils.machine import CORES
from steerer.utils.specs import parse_spec

CORES_EACH = 4
"""What a replica gets unless the number of replicas is given."""
PATIENCE = 120.0
"""Seconds to wait for the cluster to find room for any replica."""
LOAD_TRIES = 3
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")


class RayBackend(BaseBackend):
    """Replicas of the model that an `hf:` or `onnx:` spec names, under that model's own name.

    Ray never repeats a call. One whose replica dies gives a transient error, so that whoever
    counts the calls decides on another try, and a new replica takes the dead one's place.
    """

    local = True

    def __init__(self, spec: str, *, replicas: int | None = None) -> None:
        scheme, model = parse_spec(
            spec, "hf:NAME, onnx:NAME", "in ray:hf:NAME or ray:onnx:NAME, the model"
        )
        self.model = model = os.path.expanduser(model)
        self.name = f"{scheme}:{model}"
        connect()
        known = ray.nodes()  # type: ignore[no-untyped-call]
        nodes = [node["Resources"] for node in known if node["Alive"]]
        gpu = scheme == "hf" and any(node.get("GPU") for node in nodes)
        self.concurrency, threads = share_out(nodes, replicas, gpu)
        actor = ray.remote(Replica).options(
            num_cpus=threads,
            num_gpus=int(gpu),
            max_restarts=0,
            max_task_retries=0,
            runtime_env={"env_vars": dict.fromkeys(_THREAD_VARIABLES, str(threads))},
        )
        # A replica has a working folder of its own.
        where = os.path.abspath(model) if os.path.exists(model) else model
        self._pool = _Pool(actor, f"{scheme}:{where}", self.concurrency)
        self.batch_size, self.prefill = self._pool.call("abilities")

    def complete(self, request: Request) -> Completion:
        """Answer one request."""
        return unwrap(self._answer([request])[0])

    def batch(self, requests: Sequence[Request]) -> list[Outcome]:
        """Give `batch_size` requests at a time to whichever replica is free."""
        size = self.batch_size
        parts = [requests[at : at + size] for at in range(0, len(requests), size)]
        with ThreadPoolExecutor(self.concurrency) as threads:
            return [outcome for part in threads.map(self._answer, parts) for outcome in part]

    def _answer(self, requests: Sequence[Request]) -> list[Outcome]:
        try:
            return list(self._pool.call("answer", requests))
        except SteererError as error:
            return [error] * len(requests)


class Replica:
    """One copy of the model, in a Ray worker. Errors are returned, since Ray logs those raised."""

    def load(self, spec: str) -> SteererError | None:
        """Load the model, or say why not."""
        scheme, _, model = spec.partition(":")
        try:
            with needs_extra("local", "A replica"):
                from steerer.adapters.huggingface import HuggingFaceBackend
                from steerer.adapters.onnx import fastest_backend
            self._backend = HuggingFaceBackend(model) if scheme == "hf" else fastest_backend(model)
        except SteererError as error:
            return error
        return None

    def abilities(self) -> tuple[int, bool]:
        """The model's `batch_size` and `prefill`."""
        return self._backend.batch_size, self._backend.prefill

    def answer(self, requests: Sequence[Request]) -> list[Outcome]:
        """Answer in order."""
        try:
            return self._backend.batch(requests)
        except Exception as error:
            return [BackendError(f"{self._backend.name} raised {describe(error)}")] * len(requests)


class _Pool:
    """Lends each replica to one call at a time, from when it has loaded until it dies."""

    def __init__(self, actor: Any, spec: str, size: int) -> None:
        self._actor, self._spec = actor, spec
        self._placed: dict[Any, Future[object]] = {}
        self._idle: queue.SimpleQueue[tuple[Any, Future[Any], int]] = queue.SimpleQueue()
        for _ in range(size):
            self._start(LOAD_TRIES)

    def call(self, method: str, *arguments: object) -> Any:
        entry = self._take()
        replica = entry[0]
        try:
            return ray.get(getattr(replica, method).remote(*arguments))
        except TypeError:
            raise InputError("an option cannot be pickled, so it cannot be sent to Ray") from None
        except RayError as error:
            self._replace(replica, LOAD_TRIES)
            cause = type(error).__name__
            raise BackendError(f"a Ray worker was lost ({cause})", transient=True) from None
        finally:
            if replica in self._placed:
                self._idle.put(entry)

    def _start(self, tries: int) -> None:
        replica, idle = self._actor.remote(), self._idle
        self._placed[replica] = replica.__ray_ready__.remote().future()
        loaded = replica.load.remote(self._spec).future()
        loaded.add_done_callback(lambda done: idle.put((replica, done, tries)))

    def _replace(self, replica: Any, tries: int) -> None:
        if tries > 0:
            self._start(tries)
        if self._placed.pop(replica, None):
            ray.kill(replica)

    def _take(self) -> tuple[Any, Future[Any], int]:
        while True:
            try:
                replica, loaded, tries = entry = self._idle.get(timeout=PATIENCE)
            except queue.Empty:
                if any(placed.done() for placed in list(self._placed.values())):
                    continue  # they are loading, or busy
                raise BackendError(
                    "the Ray cluster has no room for a replica: `ray status` shows what holds it"
                ) from None
            died = loaded.exception()
            if not died and not loaded.result():
                if not replica.__ray_ready__.remote().future().exception():
                    return entry
                self._replace(replica, LOAD_TRIES)  # it died while idle, which costs no call
                continue
            self._replace(replica, tries - 1 if died else 0)
            if not self._placed:  # the last one failed too, and every caller must hear of it
                self._idle.put((replica, loaded, 0))
                if not died:
                    raise loaded.result()
                raise BackendError(
                    f"no Ray worker could load {self._spec} ({type(died).__name__}): "
                    "each machine needs the ray extra, and the memory for the model"
                )


def share_out(
    nodes: Sequence[Mapping[str, float]], replicas: int | None, gpu: bool
) -> tuple[int, int]:
    """How many replicas to run on machines with these resources, and the threads of each."""

    def room(threads: int) -> int:
        fits = [(node.get("CPU", 0) // threads, node.get("GPU", 0)) for node in nodes]
        return sum(int(min(by_cpu, by_gpu) if gpu else by_cpu) for by_cpu, by_gpu in fits)

    if not room(1):
        raise BackendError("the Ray cluster has no machine with a CPU for a replica")
    largest = int(max(node.get("CPU", 0) for node in nodes))
    if replicas is None:
        replicas = room(1 if gpu else min(CORES_EACH, largest))
    if not 1 <= replicas <= room(1):
        raise InputError(f"replicas must be from 1 to {room(1)} on this Ray cluster")
    most = CORES_EACH if gpu else largest
    return replicas, max(n for n in range(1, most + 1) if room(n) >= replicas)


_connecting = threading.Lock()


def connect() -> None:
    """Use the Ray that is running, or join `RAY_ADDRESS`, or else start a private cluster."""
    with _connecting:
        if ray.is_initialized():
            return
        address = os.environ.get("RAY_ADDRESS") or "local"
        try:
            # Even with `log_to_driver` off, Ray prints each worker's death to standard output.
            with patch("ray._private.worker.listen_error_messages", lambda *_: None):
                if address == "local":
                    _start_private()
                else:
                    _join(address)
        except Exception as error:
            what = "start Ray" if address == "local" else f"join the Ray cluster at {address}"
            raise BackendError(f"cannot {what}: {first_line(error)}") from error


def _join(address: str) -> None:
    place = urlsplit(address if "://" in address else f"//{address}")
    if place.port:  # Ray itself would try for minutes
        socket.create_connection((place.hostname, place.port), timeout=10).close()
    ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)


def _start_private() -> None:
    """Start a cluster that listens on loopback and reaches nothing, and ends with this process."""
    variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        # On any system, this is Ray's one switch for loopback. It was read on import, too.
        patch.dict(os.environ, variables),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # With the dashboard and statistics off, this process still asks cloud metadata servers.
        patch("ray._private.node.Node.start_api_server", lambda *_, **__: None),
    ):
        ray.init(
            "local",
            num_cpus=CORES,
            resources={"TPU": 0},  # finding a TPU's kind asks a metadata server as well
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.CRITICAL,
        )
