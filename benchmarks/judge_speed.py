"""The bundled judge beside a BERT-base classifier in a transformers pipeline.

    python benchmarks/judge_speed.py DATA_FOLDER

The pipeline's head is untrained, which does not change its speed. For 1,000 replies it gets its
best case: batches of 32, sorted by length.
"""

import statistics
import sys
import time
from pathlib import Path

import transformers

from steerer.judges import EmotionJudge
from steerer.utils.tables import read_rows


def seconds(job, *args, **settings):
    start = time.perf_counter()
    job(*args, **settings)
    return time.perf_counter() - start


rows = read_rows(Path(sys.argv[1], "empathetic_valid.tsv"), ["reply"])
replies = [row.values["reply"] for row in rows[:1000]]
judge = EmotionJudge()
peer = transformers.pipeline(
    "text-classification",
    "google-bert/bert-base-uncased",
    model_kwargs={"num_labels": 28},
    top_k=None,
    device="cpu",
)
one = [statistics.median(seconds(f, [r]) for r in replies[:100]) for f in (judge.scores, peer)]
many = [seconds(judge.scores, replies), seconds(peer, sorted(replies, key=len), batch_size=32)]
for name, (ours, theirs) in (("1 reply", one), ("1,000 replies", many)):
    print(f"{name}: {ours * 1000:.1f} ms against {theirs * 1000:.0f} ms, {theirs / ours:.1f} times")
