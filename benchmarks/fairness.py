"""A short request's time alone, and beside twelve clients that send 20 kB messages.

python benchmarks/fairness.py DATA
"""

import asyncio
import itertools
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import uvloop
from proxy import Caller, server
from timings_servers import HERE, servers

from steerer.utils.tables import read_rows

CLIENTS, SIZE, SHORT = 12, 20_000, 400


def long_texts(chat):
    """Chat, source code, CSV and Chinese, never the same twice."""
    source = "".join(path.read_text() for path in sorted((HERE.parent / "steerer").rglob("*.py")))
    rng = random.Random(0)
    while True:
        yield " ".join(rng.sample(chat, 300))[:SIZE]
        yield source[(at := rng.randrange(len(source) - SIZE)) : at + SIZE]
        yield "\n".join(f"{n},{rng.random():.4f},item {rng.randrange(999)}" for n in range(1000))
        yield "。".join(
            "".join(rng.choices("今天我们在学校的花园里看书", k=20)) for _ in range(320)
        )


async def measure(port, make, short, long):
    async def times(texts):
        caller, found = await Caller.open(port), []
        for text in texts:
            request, began = make([text]), time.perf_counter()
            if not await caller.ask(request):
                sys.exit("a request failed")
            found.append(1000 * (time.perf_counter() - began))
        return found

    await times(itertools.islice(short, 20))
    alone = await times(itertools.islice(short, SHORT))
    crowd = [asyncio.create_task(times(long)) for _ in range(CLIENTS)]
    await asyncio.sleep(1)
    beside = await times(itertools.islice(short, SHORT))
    for client in crowd:
        client.cancel()
    for name, figure in {"median": statistics.median, "mean": statistics.mean}.items():
        print(f"  {name}: {figure(alone):.1f} ms alone, {figure(beside):.1f} ms beside them")


def main(data):
    chat, support = (
        [row.get(("text",)) for row in read_rows(data / f"{name}.tsv", ("text",))]
        for name in ("empathetic_valid", "banking77")
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        server([sys.executable, HERE / "proxy_upstream.py"]) as (port, _),
    ):
        every = servers(Path(folder), f"http://127.0.0.1:{port}/v1")
        for name, own in {"proxy": {}, "nlg": {"STEERER_BACKEND": "py:instant:answer"}}.items():
            command, _, kinds = every[name]
            environment = os.environ | own | {"STEERER_EMOTION": "joy", "PYTHONPATH": folder}
            short = iter(random.Random(0).sample(chat + support, 3 * SHORT))
            with server(command, environment) as (own_port, _):
                print(name)
                uvloop.run(measure(own_port, next(iter(kinds.values())), short, long_texts(chat)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
