"""What steerer itself costs through the library, `steerer chat` and `evaluate`.

    python benchmarks/timings_library.py DATA_FOLDER [library] [command] [eval]

The bot answers at once. Figures are CPU time over all threads, so a busy machine changes them
little. `evaluate` compares two policies, so it judges two replies for each message.
"""

import inspect
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from steerer import Steerer
from steerer.guards import tact
from steerer.judges.reader_networks import reader_model
from steerer.utils.recent import Recent
from steerer.utils.tables import read_rows

LINE = "I finally finished the garden shed this weekend."
BATCH = 8


def instant(text: str) -> str:
    """A reply that differs for each input, so that nothing can be judged once and reused."""
    number = zlib.crc32(text.encode())
    return f"That is quite a story, and I have read it {number} times. What happened next?"


def typed(text: str) -> str:
    return f'{{"message": "{instant(text)}", "urgent": false}}'


def milliseconds(job: Callable[[], object]) -> float:
    """The median of as many runs as fit in a fifth of a second."""
    times: list[float] = []
    while sum(times) < 0.2 and len(times) < 50:
        tact._found = Recent(1)  # as if no message came twice
        reader_model().signs.cache_clear()
        reader_model().scores.cache_clear()
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return statistics.median(times) * 1000


def inputs() -> dict[str, Any]:
    """Calm text: tact would stop reading at the first sign of distress."""
    lines = [f"On day {n} we painted the shed and planted some beans." for n in range(20_000)]
    roles = cycle(("assistant", "user"))
    turns = [{"role": r, "content": line} for r, line in zip(roles, lines[:200], strict=False)]
    large = {
        "CSV": "\n".join(f"{n},{n * 7919 % 10007},item {n},{n / 7:.2f}" for n in range(999)),
        "code": inspect.getsource(statistics),
        "Chinese": "".join(f"第{n}天我们粉刷了棚子，还种了一些豆子。" for n in range(400)),  # noqa: RUF001
    }
    sizes = {"one line": LINE, "200 turns": turns, "1 MB": " ".join(lines)[:1_000_000]}
    return sizes | {f"20 kB of {kind}": text[:20_000] for kind, text in large.items()}


def row(*cells: object) -> None:
    shown = (f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(shown), "|", flush=True)


def library() -> None:
    bot = partial(Steerer, instant, emotion="joy")
    default = bot()
    calls: dict[str, Callable[[Any], object]] = {
        "chat, tact off": bot(tact=False).chat,
        "chat": default.chat,
        "stream": lambda given: list(default.stream(given)),
        f"batch of {BATCH}": lambda given: default.batch([given] * BATCH),
        "tag": bot(tag=True).chat,
        "attempts=3": bot(attempts=3).chat,
        "auto": bot(emotion="auto").chat,
        "field": Steerer(typed, emotion="joy", field="message").chat,
        "small": bot(policy="small").chat,
        "rewrite": default.rewrite,
    }
    sizes = inputs()
    row("ms", *sizes)
    for name, call in calls.items():
        call(LINE)  # load the models
        cells = [
            milliseconds(partial(call, given)) if name != "rewrite" or size != "200 turns" else "-"
            for size, given in sizes.items()
        ]
        row(name, *cells)


def command() -> None:
    """A whole process each time. The conversation is typed in: 100 messages and their replies."""
    line = [sys.executable, "-m", "steerer", "chat", "--emotion", "joy"]
    line += ["--backend", "py:timings_library:instant"]
    run = partial(subprocess.run, line, cwd=Path(__file__).parent, capture_output=True, check=True)
    cells = []
    for given in inputs().values():
        before = os.times()
        if isinstance(given, str):
            run(input=given.encode())
        else:
            keyboard, terminal = os.openpty()
            typed = "".join(f"{turn['content'][:30]}\n" for turn in given[1::2])
            os.write(keyboard, typed.encode() + b"\x04")
            run(stdin=terminal)
            os.close(keyboard)
            os.close(terminal)
        cells.append((sum(os.times()[2:4]) - sum(before[2:4])) * 1000)
    row("steerer chat", *cells)


def evaluation(data: Path) -> None:
    from steerer.evaluation import evaluate  # late, since `steerer chat` imports this file

    rows = read_rows(data / "empathetic_train.tsv", ["text"])
    texts = dict.fromkeys(one.values["text"] for one in rows)
    row("eval", "seconds", "ms a reply")
    for count in (100, 1000):
        with tempfile.TemporaryDirectory() as folder:
            start = time.process_time()
            messages = list(islice(texts, count))
            evaluate(instant, messages=messages, questions=0, baselines=False, run=folder)
            spent = time.process_time() - start
        row(f"{count:,} messages", spent, spent / count / 2 * 1000)


if __name__ == "__main__":
    parts = {"library": library, "command": command, "eval": partial(evaluation, Path(sys.argv[1]))}
    for part in sys.argv[2:] or parts:
        parts[part]()
