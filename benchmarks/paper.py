"""The experiment of Menchaca Resendiz and Klinger on flan-t5-base, with their method and ours.

    steerer judge train DATA/isear.tsv --epochs 1 --rate 2e-4 --out isear
    steerer judge train DATA/envent.tsv --epochs 2 --rate 2e-4 --out envent \
        --labels anger,disgust,fear,guilt,joy,sadness,shame
    python benchmarks/paper.py isear envent

The search sees only the first judge. "Unnamed" counts a text that names its emotion as a miss.
"""

import re
import sys
from statistics import fmean

from steerer import Steerer, evolve
from steerer.adapters.huggingface import HuggingFaceBackend
from steerer.judges import TrainedJudge
from steerer.judges.labelled import f1_by_label
from steerer.policies.instruction.template import fill
from steerer.types.conditions import Condition

NAMES = {
    "anger": "ang(er|r)",
    "disgust": "disgust",
    "fear": "fear",
    "guilt": "guilt",
    "joy": "joy",
    "sadness": "sad",
    "shame": "shame",
}
DECODING = {"num_beams": 30, "n": 3, "no_repeat_ngram_size": 2, "max_tokens": 20, "temperature": 0}

search_judge, report_judge = map(TrainedJudge, sys.argv[1:3])
backend = HuggingFaceBackend("google/flan-t5-base", dtype="bfloat16", batch_size=210)
conditions = [Condition(tone=name) for name in NAMES]


def show(title, prompts):
    replies = Steerer(backend).batch(prompts, **DECODING)
    texts = [(e, t) for e, r in zip(NAMES, replies, strict=True) for t in (r.text, *r.alternatives)]
    print(f"\n{title}: {prompts[4]!r}")
    for judge in (search_judge, report_judge):
        tops = [max(s, key=s.get) for s in judge.scores([text for _, text in texts])]
        named = [bool(re.search(NAMES[emotion], text.lower())) for emotion, text in texts]
        f1, unnamed = (
            fmean(f1_by_label([[e] for e, _ in texts], guesses, list(NAMES)).values())
            for guesses in (
                [[top] for top in tops],
                [[] if names else [top] for top, names in zip(tops, named, strict=True)],
            )
        )
        print(f"  {judge.name}: macro-F1 {f1:.2f}, unnamed {unnamed:.2f}")
    print("  " + " | ".join(text for _, text in texts[::3]), flush=True)


def unnamed(replies):
    """The search judge, for which a text that names an emotion has none."""
    scores = search_judge.scores(replies)
    names = (any(re.search(name, reply.lower()) for name in NAMES.values()) for reply in replies)
    return [s | {"named": 2.0 * n} for s, n in zip(scores, names, strict=True)]


show("seed", [f"Write a text that expresses {emotion}" for emotion in NAMES])
for title, settings in {
    "racing": {"judge": search_judge, "budget": 140},
    "racing, told that naming is a miss": {"judge": unnamed, "budget": 140},
    "paper": {"judge": search_judge, "method": "paper"},
}.items():
    shared = {"condition": NAMES, "free_text": True, "options": DECODING, "progress": True}
    result = evolve(backend, **shared, **settings)
    for step in result.lineage:
        print(f"  {step.calls} calls, {step.score:.2f}, {step.edit}: {step.prompt}")
    show(title, [fill(result.policy.entry(c).turns[0].before, c) for c in conditions])
