"""The fast engine beside transformers' `generate` in float32, on steered prompts.

python benchmarks/engine_speed.py DATA_FOLDER
"""

import sys
import time
from pathlib import Path

from steerer import Steerer
from steerer.evaluation.bot import REFERENCE_OPTIONS
from steerer.evaluation.samples import read_samples

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
messages = [s.messages for s in read_samples(Path(sys.argv[1], "empathetic_valid.tsv"))]

for engine in ("hf", "onnx"):
    bot = Steerer(f"{engine}:{MODEL}", emotion="joy", options=REFERENCE_OPTIONS | {"seed": 0})
    bot.chat("Hello", max_tokens=2)
    for name, batches in (("singly", [[m] for m in messages[:8]]), ("batch", [messages[8:72]])):
        start = time.perf_counter()
        replies = [reply for batch in batches for reply in bot.batch(batch)]
        seconds = time.perf_counter() - start
        tokens = sum(reply.usage.output_tokens for reply in replies)
        rates = f"{len(replies) / seconds:.2f} replies/s, {tokens / seconds:.0f} tokens/s"
        print(f"{engine} {name}: {rates}")
