"""A server's CPU time for one request, in ms, with an instant upstream or backend. Linux only.

python benchmarks/timings_servers.py [proxy] [action] [nlg] [--json]

A busy machine changes CPU time far less than the time by the clock.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import uvloop
from proxy import Caller, encode, server

HERE = Path(__file__).parent
SETTINGS = {
    "defaults": {},
    "--tag": {"STEERER_TAG": "1"},
    "--no-tact": {"STEERER_TACT": "0"},
}
SECONDS_A_FIGURE = 0.1
MOST_REQUESTS = 40
SENTENCES = (
    "Could you tell me when parcel {} will be delivered?",
    "We planted {} tulips in the town garden this spring.",
    "I scored {} points in the board game last night.",
)
DOMAIN = {"responses": {"utter_shipped": [{"text": "Your order {order} has shipped."}]}}

# In one process, whose clock can be read. `python -m rasa_sdk` would start a worker.
ACTION_SERVER = """
import sys
from rasa_sdk.endpoint import create_app
from rasa_sdk.executor import ActionExecutor
executor = ActionExecutor()
executor.register_package("steerer.adapters.rasa.ready")
create_app(executor).run("127.0.0.1", int(sys.argv[1]), single_process=True, access_log=False)
"""
INSTANT_BOT = 'async def answer(text):\n    return "I\'m so happy!"\n'

rng, numbers = random.Random(0), itertools.count(1000)


def sentences(count):
    """New each time, so that no cache helps, and harmless, so that tact lets them be steered."""
    return " ".join(rng.choice(SENTENCES).format(next(numbers)) for _ in range(count))


def conversation(size):
    """The user's and the bot's texts in turn. The user's is the last."""
    if size == "200 turns":
        return [sentences(1 + 3 * (n % 2)) for n in range(399)]
    return [sentences(1) if size == "one line" else sentences(20_000)[: 10**6]]


def api(path, stream, texts):
    roles = itertools.cycle(("user", "assistant"))
    messages = [{"role": next(roles), "content": text} for text in texts]
    return encode(path, stream=stream, **{"input" if "responses" in path else "messages": messages})


def tracker(texts):
    events = []
    for kind, text in zip(itertools.cycle(("user", "bot")), texts):
        action = "action_listen" if kind == "user" else "action_steer"
        events += [{"event": "action", "name": action}, {"event": kind, "text": text}]
    slots, newest = {"order": next(numbers)}, {"text": texts[-1]}
    return {"sender_id": "ada", "slots": slots, "events": events, "latest_message": newest}


def action(texts):
    call = {"next_action": "action_steer", "domain": DOMAIN, "version": "3.6.21"}
    return encode("/webhook", tracker=tracker(texts), **call)


def nlg(texts):
    return encode("/nlg", response="utter_shipped", tracker=tracker(texts))


def servers(folder, upstream):
    """Each server's command, a word that its right answers hold, and its kinds of request."""
    steerer, domain = [sys.executable, "-m", "steerer"], folder / "domain.yml"
    domain.write_text(json.dumps(DOMAIN))
    (folder / "instant.py").write_text(INSTANT_BOT)
    paths = {"Chat": "chat/completions", "Messages": "messages", "Responses": "responses"}
    formats = {
        name + ", streamed" * stream: partial(api, f"/v1/{path}", stream)
        for name, path in paths.items()
        for stream in (False, True)
    }
    return {
        "proxy": ([*steerer, "serve", "--upstream", upstream, "--port"], b"word19", formats),
        "action": ([sys.executable, "-c", ACTION_SERVER], b"happy", {"Rasa action": action}),
        "nlg": (
            [*steerer, "rasa", "nlg", "--domain", domain, "--port"],
            b"happy",
            {"Rasa NLG": nlg},
        ),
    }


def cpu_seconds(pid):
    return time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid(3) makes it


async def measure(port, pid, expected, kinds):
    """The median for each kind of request and each size."""
    caller, figures = await Caller.open(port), {}

    async def once(make, size):
        request, before = make(conversation(size)), cpu_seconds(pid)
        if expected not in (answer := await caller.ask(request)):
            sys.exit(f"a wrong answer for {size}: {bytes(answer[:300])}")
        return cpu_seconds(pid) - before

    for kind, make in kinds.items():
        await once(make, "one line")  # loads what is loaded on first use
        for size in ("one line", "200 turns", "1 MB"):
            times = []
            while sum(times) < SECONDS_A_FIGURE and len(times) < MOST_REQUESTS:
                times.append(await once(make, size))
            figures.setdefault(kind, {})[size] = round(statistics.median(times) * 1000, 2)
    caller.transport.close()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("servers", nargs="*", default=["proxy", "action", "nlg"])
    parser.add_argument("--json", action="store_true")
    args, figures = parser.parse_args(), {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        port, _ = stack.enter_context(server([sys.executable, HERE / "proxy_upstream.py"]))
        known = servers(folder, f"http://127.0.0.1:{port}/v1")
        for name, (setting, variables) in itertools.product(args.servers, SETTINGS.items()):
            command, expected, kinds = known[name]
            env = os.environ | variables | {"STEERER_EMOTION": "joy"}
            if name != "proxy":
                env |= {"STEERER_BACKEND": "py:instant:answer", "PYTHONPATH": str(folder)}
            with server(command, env) as started:
                for kind, sizes in uvloop.run(measure(*started, expected, kinds)).items():
                    figures.setdefault(kind, {})[setting] = sizes
    if args.json:
        print(json.dumps(figures, indent=1))
        return
    print("Each cell: one line / 200 turns / 1 MB\n")
    print("| Interface |", " | ".join(SETTINGS), "|\n" + "|---" * (len(SETTINGS) + 1) + "|")
    for kind, row in figures.items():
        cells = (" / ".join(f"{ms:.3g}" for ms in sizes.values()) for sizes in row.values())
        print(f"| {kind} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
