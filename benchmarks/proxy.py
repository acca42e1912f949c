"""The proxy's cost, on loopback with an instant upstream. Linux only: it reads /proc.

python benchmarks/proxy.py compare --litellm PATH/bin/litellm [-- FLAGS OF steerer serve]
python benchmarks/proxy.py soak

Messages are random words. With --data, there are also those of Banking77 and EmpatheticDialogues.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httptools
import uvloop

from steerer.utils.tables import read_rows

CONNECTIONS = 64
CROWD = 1000
KEY = "sk-benchmark"
STAMP, NUMBERS = "@" * 20, itertools.count()
BLANKS = (b"  ", rb"\t", rb"\r", rb"\n")
VOCABULARY = (  # noqa: SIM905
    "I we my sister dog job exam train garden today yesterday finally lost found won broke moved "
    "the a new old and but because never again what how should could tell me about really"
).split()
OFFLINE = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)


def conversation(rng, size):
    """Messages of about `size` bytes in all, with a last one of 8 to 40 words."""

    def text(count):
        return " ".join(rng.choices(VOCABULARY, k=count))

    roles = itertools.cycle(("user", "assistant"))
    earlier = [{"role": next(roles), "content": text(85)} for _ in range(size // 500)]
    return [*earlier, {"role": "user", "content": f"{text(rng.randint(8, 40))} {STAMP}"}]


def encode(path="/v1/chat/completions", **fields):
    body = json.dumps({"model": "evaluator", **fields}).encode()
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\n"
        "Content-Type: application/json\r\n"
        f"Authorization: Bearer {KEY}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


def varied(count, size=0, **fields):
    rng = random.Random(0)
    return [encode(messages=conversation(rng, size), **fields) for _ in range(count)]


def real(data):
    """Support questions and chat, in about equal parts."""
    files = (data / f"{name}.tsv" for name in ("banking77", "empathetic_valid"))
    texts = [row.get(("text",)) for file in files for row in read_rows(file, ("text",))]
    random.Random(0).shuffle(texts)
    return [encode(messages=[{"role": "user", "content": f"{text} {STAMP}"}]) for text in texts]


def never_repeating(requests):
    """Round after round of these requests, each time with other white space after the text."""
    start = random.randrange(len(requests))
    rounds = itertools.cycle(requests[start:] + requests[:start])
    for number, request in zip(NUMBERS, rounds, strict=False):
        blanks = (BLANKS[number >> shift & 3] for shift in range(0, len(STAMP), 2))
        yield request.replace(STAMP.encode(), b"".join(blanks))


class Caller(asyncio.Protocol):
    """One keep-alive connection, light enough not to be what is measured."""

    @classmethod
    async def open(cls, port):
        return (await asyncio.get_running_loop().create_connection(cls, "127.0.0.1", port))[1]

    def connection_made(self, transport):
        self.transport, self.parser = transport, httptools.HttpResponseParser(self)
        self.answer = None

    def data_received(self, data):
        self.parser.feed_data(data)

    def connection_lost(self, error):
        if self.answer and not self.answer.done():
            self.answer.set_result(b"")

    def on_body(self, data):
        self.body += data

    def on_message_complete(self):
        self.answer.set_result(self.body if self.parser.get_status_code() == 200 else b"")

    def ask(self, request):
        self.body, self.answer = bytearray(), asyncio.get_running_loop().create_future()
        self.transport.write(request)
        return self.answer


async def load(port, requests, connections, seconds=600.0, count=10**7):
    """Each answer's time, how many answers were wrong, and the time in all."""
    callers = [await Caller.open(port) for _ in range(connections)]
    source, times, failed = itertools.islice(never_repeating(requests), count), [], []
    began = time.perf_counter()

    async def work(caller):
        for request in source:
            start = time.perf_counter()
            body = await caller.ask(request)
            (times if b"word19" in body else failed).append(time.perf_counter() - start)
            if time.perf_counter() > began + seconds:
                break
        caller.transport.close()

    await asyncio.wait_for(asyncio.gather(*map(work, callers)), seconds + 120)
    return times, len(failed), time.perf_counter() - began


async def slow_streams(port):
    """How many of CROWD streams, all open together, brought back exactly their own words."""

    async def one(number):
        text = "".join(f"s{number}w{n} " for n in range(20))
        caller = await Caller.open(port)
        # With a system message to take the prompt, the upstream echoes the user's words alone.
        messages = [{"role": "system", "content": "Echo."}, {"role": "user", "content": text}]
        body = await caller.ask(encode(messages=messages, stream=True, crowd=CROWD))
        caller.transport.close()
        chunks = (json.loads(line[6:]) for line in body.splitlines() if line.startswith(b"data: {"))
        heard = "".join(
            c["choices"][0]["delta"].get("content", "") for c in chunks if "choices" in c
        )
        return heard == text and body.endswith(b"[DONE]\n\n")

    return sum(await asyncio.wait_for(asyncio.gather(*map(one, range(CROWD))), 300))


def footprint(pid):
    """Resident memory, threads and sockets of a process."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = dict(line.split(":", 1) for line in lines)
    sockets = 0
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            sockets += os.readlink(link).startswith("socket:")
    memory = round(int(status["VmRSS"].split()[0]) * 1024 / 1e6, 1)
    return {"MB": memory, "threads": int(status["Threads"]), "sockets": sockets}


@contextmanager
def server(argv, env=None):
    """Start `argv` with a free port as its last argument, and give the port and process id."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([*argv, str(port)], stdout=log, stderr=log, env=env)
        try:
            for _ in range(1200):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(log.read())
                time.sleep(0.1)
            yield port, process.pid
        finally:
            process.kill()
            process.wait()


def steerer(upstream, flags):
    command = [sys.executable, "-m", "steerer", "serve", "--upstream", upstream, "--emotion", "joy"]
    return server([*command, *flags, "--port"])


@contextmanager
def litellm(upstream, program):
    route = {"model": "openai/evaluator", "api_base": upstream, "api_key": KEY}
    config = {"model_list": [{"model_name": "evaluator", "litellm_params": route}]}
    env = os.environ | {f"LITELLM_LOCAL_{name}": "True" for name in OFFLINE}
    env |= {"LITELLM_MASTER_KEY": KEY}
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        print(json.dumps(config), file=file, flush=True)
        command = [program, "--config", file.name, "--host", "127.0.0.1", "--num_workers", "1"]
        with server([*command, "--port"], env) as started:
            yield started


async def compare(servers, seconds, rounds, only, data):
    """Each figure is the median of the rounds. Latency is taken on one connection."""
    cases = {
        "short": varied(5000),
        "streamed": varied(5000, stream=True),
        "100 kB": varied(100, 100_000),
    } | ({"real": real(data)} if data else {})
    figures = {name: {} for name in servers}
    for case in only or cases:
        requests, rates, medians = cases[case], defaultdict(list), defaultdict(list)
        for port, _ in servers.values():
            await load(port, requests, CONNECTIONS, seconds / 4)
        for _, (name, (port, _)) in itertools.product(range(rounds), servers.items()):
            times, failed, spent = await load(port, requests, CONNECTIONS, seconds)
            alone, failed_alone, _ = await load(port, requests, 1, seconds / 4)
            if failed or failed_alone:
                sys.exit(f"{name} answered {failed + failed_alone} requests wrongly")
            rates[name].append(len(times) / spent)
            medians[name].append(statistics.median(alone) * 1000)
        for name, (_, pid) in servers.items():
            figures[name][case] = {
                "requests/s": round(statistics.median(rates[name])),
                "median ms": round(statistics.median(medians[name]), 3),
                "MB": footprint(pid)["MB"],
            }
    return figures


async def soak(port, pid, count):
    requests, marks, answered, wrong = varied(5000, stream=True), [], 0, 0
    for _ in range(5):
        times, failed, _ = await load(port, requests, CONNECTIONS, count=count // 5)
        answered, wrong = answered + len(times), wrong + failed
        marks.append({"answered": answered, "failed": wrong} | footprint(pid))
    streams = {"at once": CROWD, "right": await slow_streams(port)}
    return {"after each fifth": marks, "slow streams": streams, "after those": footprint(pid)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("compare", "soak"))
    parser.add_argument("--litellm", metavar="PROGRAM", help="from an environment of its own")
    parser.add_argument("--seconds", type=float, default=4, help="of load, for each figure")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--case", action="append", choices=("short", "streamed", "100 kB", "real"))
    parser.add_argument("--data", type=Path, help="the folder of public data")
    parser.add_argument("--requests", type=int, default=50_000, help="for soak")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    args, flags = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    with ExitStack() as stack:
        script = Path(__file__).with_name("proxy_upstream.py")
        servers = {"direct": stack.enter_context(server([sys.executable, script]))}
        upstream = f"http://127.0.0.1:{servers['direct'][0]}/v1"
        servers["steerer"] = stack.enter_context(steerer(upstream, flags))
        if args.what == "soak":
            figures = uvloop.run(soak(*servers["steerer"], args.requests))
        else:
            for flag in ("--judge-share=0", "--no-tact"):
                servers[f"steerer {flag}"] = stack.enter_context(steerer(upstream, [*flags, flag]))
            if args.litellm:
                servers["LiteLLM"] = stack.enter_context(litellm(upstream, args.litellm))
            figures = uvloop.run(compare(servers, args.seconds, args.rounds, args.case, args.data))
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
