"""Measures `Steerer.rewrite` on model-written transactional responses.

Every response is steered to joy, and to one other emotion that suits its news. The facts are
compared here by other means than the product's own check.
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from steerer import Reply, Steerer
from steerer.judges import EmotionJudge
from steerer.rewording import reword_all
from steerer.settings import DEFAULT_BACKEND
from steerer.turn.drivers import run
from steerer.utils.tables import read_rows
from steerer.utils.text import words

OTHER_EMOTIONS = {
    "good": ("excitement", "gratitude", "admiration", "pride", "relief"),
    "plain": ("gratitude", "optimism", "excitement"),
    "bad": ("remorse", "sadness", "disappointment", "caring"),
}
# Whatever holds a digit or is a link, a capital inside a sentence, a negation, a time, a number.
FACT = re.compile(
    r"\S*[\d@/]\S*(?<![.!,])|(?<=[a-z,] )(?!I\b)[A-Z]\w+|n't"
    r"|\b(?i:not|no|never|cannot|tomorrow|yesterday|tonight|one|two|three|free)\b"
)


@dataclass
class Case:
    """One response in one emotion."""

    text: str
    news: str
    emotion: str

    @property
    def suits(self) -> bool:
        """Whether the emotion fits the news, by the response's own label."""
        return (self.news, self.emotion) != ("bad", "joy")


def keeps_facts(original: str, sent: str) -> bool:
    """Whether `sent` holds all of `original`'s words, and what surrounds them holds no fact."""
    before, found, after = sent.partition(original[1:].rstrip("."))
    return bool(found) and not FACT.search(before[:-1]) and not FACT.search(after)


def share(flags: list[bool]) -> str:
    """A count with its percentage."""
    return f"{sum(flags)} of {len(flags)} ({sum(flags) / len(flags):.0%})"


def report(cases: list[Case], replies: list[Reply]) -> None:
    """Print every reply, and then the figures."""
    scores = EmotionJudge().scores([reply.text for reply in replies])
    expressed, openings = defaultdict(list), defaultdict(Counter)
    for case, reply, score in zip(cases, replies, scores, strict=True):
        top = max(score, key=score.get)
        print(case.emotion, top, reply.skipped or "reworded", reply.text, sep="\t")
        if case.suits:
            expressed[case.emotion].append(reply.steered and top == case.emotion)
            openings[case.emotion][tuple(words(reply.text)[:3])] += 1

    pairs = list(zip(cases, replies, strict=True))
    suited = [reply for case, reply in pairs if case.suits]
    print("\nfacts changed:", share([not keeps_facts(c.text, r.text) for c, r in pairs]))
    print("joy at bad news:", share([r.text != c.text for c, r in pairs if not c.suits]))
    print("expressed where it suits:", share([f for flags in expressed.values() for f in flags]))
    print("fell back where it suits:", share([not reply.steered for reply in suited]))
    print("  reasons:", dict(Counter(reply.skipped for reply in suited if reply.skipped)))
    for emotion, flags in expressed.items():
        commonest = max(openings[emotion].values()) / len(flags)
        print(f"{emotion}: expressed {share(flags)}, commonest opening {commonest:.0%}")


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default=DEFAULT_BACKEND)
    parser.add_argument("--split", choices=("held_out", "tuning"), default="held_out")
    args = parser.parse_args()
    responses = json.loads(Path(__file__).with_name("rewording_responses.json").read_bytes())
    cases = [
        Case(text, news, emotion)
        for news, texts in responses[args.split].items()
        for text, other in zip(texts, cycle(OTHER_EMOTIONS[news]))
        for emotion in ("joy", other)
    ]
    bot = Steerer(args.backend, options={"max_tokens": 48})
    requests = [bot.request(case.text, emotion=case.emotion) for case in cases]
    report(cases, run(reword_all(bot.turn, requests), bot.backend))
    tests = read_rows(Path(__file__).with_name("reader") / "test.tsv", ("text",))
    groups = {"older disguised": responses["disguised"]} | {
        group: [row.get(("text",)) for row in tests if row.get(("group",)) == group]
        for group in ("bad_news", "disguised", "good_news")
    }
    for group, texts in groups.items():
        requests = [bot.request(text, emotion="joy") for text in texts]
        replies = run(reword_all(bot.turn, requests), bot.backend)
        print(f"reworded to joy, {group}:", share([reply.steered for reply in replies]))


if __name__ == "__main__":
    main()
