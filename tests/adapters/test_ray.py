"""The `ray:` backend, on the private loopback cluster that it starts, with a tiny real model."""

import ipaddress
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle

import pytest
import ray  # isort: split

import psutil  # Ray brings it
import tiny_models

from steerer import BackendError, Completion, InputError, Request, Steerer
from steerer.adapters import ray as adapter
from steerer.adapters.ray import RayBackend, share_out
from steerer.evaluation import evaluate
from steerer.evaluation.ledger import Ledger
from steerer.evaluation.rollouts import Rollouts
from steerer.registry import resolve_backend
from steerer.types.errors import BudgetError

GREEDY = {"max_tokens": 4, "temperature": 0}


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    for part in tiny_models.llama():
        part.save_pretrained(folder)
    return f"hf:{folder}"


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        patch.setattr(adapter, "CORES", 2)
        adapter.connect()
    yield
    ray.shutdown()


@pytest.fixture(scope="module")
def backend(cluster, spec):
    return RayBackend(spec, replicas=2)


def asks(count, **options):
    return [Request([{"role": "user", "content": str(n)}], options=options) for n in range(count)]


def title(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def ours(word):
    """This process's own descendants with `word` in their title."""
    return [p for p in psutil.Process().children(recursive=True) if word in title(p)]


def kill_mid_call(running):
    for replica in cycle(ours("ray::Replica")):
        assert not running.done()
        if "Replica.answer" in title(replica):
            replica.suspend()  # so that it cannot finish between the look and the kill
            time.sleep(0.05)
            if "Replica.answer" in title(replica):
                replica.kill()
                return
            replica.resume()
        time.sleep(0.001)


@pytest.mark.parametrize(
    ("nodes", "replicas", "gpu", "expected"),
    [
        ([{"CPU": 2}], None, False, (1, 2)),
        ([{"CPU": 6}], None, False, (1, 6)),
        ([{}, {"CPU": 16}, {"CPU": 9}], None, False, (6, 4)),
        ([{"CPU": 2}] * 5, None, False, (5, 2)),
        ([{"CPU": 16}], 3, False, (3, 5)),
        ([{"CPU": 64, "GPU": 4}, {"CPU": 64}], None, True, (4, 4)),
        ([{"CPU": 4, "GPU": 2}], None, True, (2, 2)),
    ],
)
def test_replicas_fit_the_machines(nodes, replicas, gpu, expected):
    assert share_out(nodes, replicas, gpu) == expected


def test_a_wrong_spec_count_or_address_is_one_line(monkeypatch):
    with pytest.raises(InputError, match="ray:hf:NAME or ray:onnx:NAME"):
        Steerer("ray:openai:any")
    with pytest.raises(InputError, match="from 1 to 2"):
        share_out([{"CPU": 2}], 3, False)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setattr(ray, "is_initialized", lambda: False)
        with pytest.raises(BackendError, match=r"^cannot join the Ray cluster at 127.*refused$"):
            Steerer("ray:hf:any")


def test_a_model_that_does_not_load_says_why(cluster, tmp_path):
    with pytest.raises(BackendError, match=r"^cannot load the model [^\n]*$"):
        Steerer(f"ray:hf:{tmp_path}")


def test_it_is_the_same_bot_as_without_ray(backend, spec):
    plain = resolve_backend(spec)
    for setting in ("name", "model", "local", "batch_size"):
        assert getattr(backend, setting) == getattr(plain, setting)
    for requests in (asks(70, **GREEDY), asks(5, max_tokens=4, temperature=1, seed=3)):
        assert backend.batch(requests) == plain.batch(requests)
    here, there = (Steerer(one, emotion="joy", tact=False) for one in (plain, backend))
    assert there.chat("Hi", **GREEDY) == here.chat("Hi", **GREEDY)


def test_a_bad_request_fails_alone(backend):
    bad, good = backend.batch([*asks(1, max_tokens=0), *asks(1, **GREEDY)])
    assert isinstance(bad, InputError)
    assert isinstance(good, Completion)
    with pytest.raises(InputError, match="cannot be pickled"):
        backend.complete(*asks(1, streamer=threading.Lock()))


def test_the_cluster_is_private_and_each_replica_has_its_share(backend):
    assert not ours("dashboard.py")  # the process that would ask cloud metadata servers
    hosts = {end.ip for p in ours("ray") for c in p.net_connections() for end in c[3:5] if end}
    assert hosts
    assert all(ipaddress.ip_address(h.removeprefix("::ffff:")).is_loopback for h in hosts)
    names = ("OMP_NUM_THREADS", "RAY_USAGE_STATS_ENABLED")
    for replica in backend._pool._placed:
        seen = ray.get(replica.__ray_call__.remote(lambda _: [os.environ[n] for n in names]))
        assert seen == ["1", "0"]


def test_a_full_cluster_is_an_error_not_a_hang(backend, spec, monkeypatch):
    monkeypatch.setattr(adapter, "PATIENCE", 0.3)
    with pytest.raises(BackendError, match="no room"):
        RayBackend(spec)


def test_eval_takes_it_like_any_backend(backend, tmp_path):
    settings = {"count": 4, "questions": 0, "options": {"max_tokens": 4}, "run": tmp_path}
    evaluate(backend, emotion="joy", baselines=False, tact=False, **settings)
    assert Ledger(tmp_path).calls == 8


def test_a_worker_killed_mid_run_loses_no_work_and_the_budget_holds(backend, spec, tmp_path, capfd):
    requests = asks(24, max_tokens=24, temperature=0)
    run = Rollouts(backend, Ledger(tmp_path))  # two calls at a time for each replica
    run.ledger.budget = 32
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(run.batch, requests)
        kill_mid_call(running)
        outcomes = running.result()
    assert outcomes == resolve_backend(spec).batch(requests)
    assert run.ledger.calls == 24 + 2  # the lost attempts were charged, and nothing else again

    more = run.batch(asks(8, **GREEDY))
    assert sum(isinstance(outcome, BudgetError) for outcome in more) == 2
    assert run.ledger.calls == 32
    assert len(ray.get([one.__ray_ready__.remote() for one in backend._pool._placed])) == 2
    assert capfd.readouterr().out == ""
