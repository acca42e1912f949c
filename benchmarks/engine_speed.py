"""The fast engine beside llama-server, each as a server that the OpenAI SDK calls.

    python benchmarks/engine_speed.py DATA_FOLDER ["llama-server -m FILE.gguf -np 8" ...]

Nothing is steered. Each further argument is a peer's command, to which `--port` is added.
"""

import shlex
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from openai import OpenAI
from proxy import server

from steerer.evaluation.bot import REFERENCE_OPTIONS
from steerer.evaluation.samples import read_samples


def ask(client, messages, **options):
    return client.chat.completions.create(
        model="any", messages=messages, **REFERENCE_OPTIONS, **options
    )


def rate(client, conversations, clients):
    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        replies = list(pool.map(partial(ask, client, seed=0), conversations))
    return sum(reply.usage.completion_tokens for reply in replies) / (time.perf_counter() - began)


def waits(client, turns):
    """The milliseconds until each reply of one conversation starts."""
    history, found = [], []
    for turn in turns:
        history += turn
        began, text = time.perf_counter(), ""
        for chunk in ask(client, history, stream=True):
            if (piece := chunk.choices and chunk.choices[0].delta.content) and not text:
                found.append(1000 * (time.perf_counter() - began))
            text += piece or ""
        history.append({"role": "assistant", "content": text})
    return found


def main(data, peers):
    asked = [list(sample.messages) for sample in read_samples(data / "empathetic_valid.tsv")]
    for command in [f"{sys.executable} -m steerer serve", *peers]:
        with server([*shlex.split(command), "--port"]) as (port, _):
            client = OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", max_retries=9)
            ask(client, asked[0])
            singly, together = rate(client, asked[1:7], 1), rate(client, asked[7:31], 8)
            print(f"{command}\n  tokens/s: {singly:.1f} singly, {together:.1f} with eight clients")
            # The first turn and the tenth are the same message, since its length counts too.
            times = waits(client, [*asked[31:40], asked[31]])
            middle = statistics.median(times)
            print(f"  first token, ms: {times[0]:.0f}, then {times[-1]:.0f}; median {middle:.0f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
