"""`steerer serve` as a process."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from proxy.rig import CHAT, PATIENCE, WORDS, Script, command, sse, until

from steerer.cli import main


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--host 192.0.2.1", "STEERER_TOKEN"),
        ("--host 192.0.2.1 --upstream http://localhost:1/v1 --upstream-key k", "STEERER_TOKEN"),
        ("--upstream http://localhost:1/v1 --backend py:a:b", "not both"),
        ("--upstream http://localhost:1/v1 --emotion glee --workers 2", "unknown emotion"),
        ("--workers 0", "--workers"),
    ],
)
def test_an_unsafe_or_wrong_command_is_refused(flags, cause, capsys):
    assert main(["serve", *flags.split()]) == 2
    assert cause in capsys.readouterr().err


def test_help_imports_nothing_heavy():
    code = "import sys, steerer.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "steerer.cli.serve" in modules
    assert not {"openai", "torch", "aiohttp", "uvicorn", "steerer.proxy"} & set(modules)


@pytest.mark.parametrize("workers", [1, 2])
def test_metrics_add_up_and_sigterm_drains_streams(workers, tmp_path, upstream, http):
    flags = ("--upstream", upstream.url, "--workers", str(workers))
    with command(tmp_path, *flags, env=os.environ | {"STEERER_EMOTION": "joy"}) as (
        root,
        process,
        log,
    ):
        until(lambda: log.read_text().count("startup complete") == workers)
        client = CHAT.client(root, http_client=http, default_headers={"connection": "close"})
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: CHAT.call(client, False, CHAT.request("PRIVATE")), range(24)))
            until(lambda: log.read_text().count(" 200 steered ") == 24)
            for _ in range(6):
                metrics = http.get(root + "/metrics", headers={"connection": "close"}).text
                assert 'steerer_replies_total{outcome="steered"} 24.0' in metrics
                assert "steerer_requests_in_flight 0.0" in metrics

            events, go, heard = sse(*CHAT.events(WORDS)), threading.Event(), []
            upstream.scripts = [Script([*events[:2], go, *events[2:]])]
            call = pool.submit(CHAT.call, client, True, heard=heard)
            until(lambda: heard)
            process.terminate()
            until(lambda: "Waiting for connections" in log.read_text())
            go.set()
        assert call.result().deltas == WORDS
        assert process.wait(PATIENCE) == 0
    assert not any(word in log.read_text() for word in ("PRIVATE", "sk-client", "Traceback"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_many_streams_leave_nothing_behind_and_are_not_mixed_up(tmp_path):
    """10,000 short streams, then 1,000 slow ones at once, by the benchmark's own code."""
    script = Path(__file__).parents[2] / "benchmarks" / "proxy.py"
    argv = [sys.executable, script, "soak", "--requests", "10000"]
    figures = json.loads(subprocess.check_output(argv, cwd=tmp_path, timeout=10 * PATIENCE))
    assert figures["slow streams"] == {"at once": 1000, "right": 1000}
    first, *_, last = figures["after each fifth"]
    assert (last["answered"], last["failed"]) == (10_000, 0)
    assert last["MB"] - first["MB"] < 5
    assert last["threads"] == first["threads"]
    assert last["sockets"] <= 2 * 64 + 16
