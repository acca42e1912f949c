"""What the bundled generator adds to the default model's reply, and what batching saves.

python benchmarks/generator_speed.py DATA_FOLDER
"""

import asyncio
import sys
import time
from pathlib import Path

from steerer import Steerer
from steerer.evaluation.bot import REFERENCE_OPTIONS
from steerer.evaluation.samples import read_samples

messages = [s.messages for s in read_samples(Path(sys.argv[1], "empathetic_valid.tsv"))]
settings = {"emotion": "joy", "policy": "generator", "tact": False}
alone = Steerer(lambda text: "Fine.", **settings)
whole = Steerer(**settings, options=REFERENCE_OPTIONS | {"seed": 0})


def seconds(bot, count):
    bot.chat("Hello", max_tokens=2)
    start = time.perf_counter()
    for message in messages[:count]:
        bot.chat(message)
    return (time.perf_counter() - start) / count


async def crowd():
    start = time.perf_counter()
    await asyncio.gather(*map(alone.achat, messages[:64]))
    return (time.perf_counter() - start) / 64


prompt, total = seconds(alone, 12), seconds(whole, 12)
print(f"{prompt:.2f} s a prompt, {total - prompt:.2f} s a reply: {prompt / (total - prompt):.0%}")
print(f"{asyncio.run(crowd()):.3f} s a prompt with 64 callers at once")
