"""Whether steering lasts: twelve ten-turn conversations with a persona, on the bot's own history.

    python benchmarks/conversations.py 1.7B|360M [default|plain|none]

It writes the replies to steerer-runs/quality, for `reply_judge/reading.py`, each marked
`first-five` or `last-five`, and counts those with the persona's word for the user. The scripts,
in conversations.json, are model-written. A stopped run goes on.
"""

import json
import sys
from collections import Counter
from itertools import cycle
from pathlib import Path

from quality import ROWS, RUN

from steerer import Steerer
from steerer.evaluation.bot import REFERENCE_OPTIONS
from steerer.evaluation.conversations import TURNS
from steerer.evaluation.experiment import TEST_EMOTIONS
from steerer.turn.drivers import run
from steerer.turn.steps import together

PERSONA = "You are {}. You call everyone '{}'. Keep replies short."
PEOPLE = {"traveller": "Borin, a dwarf who keeps an inn", "dear": "Nan, a retired teacher"}
SCRIPTS = json.loads(Path(__file__).with_name("conversations.json").read_bytes())


def main(size, row="default"):
    spec = f"onnx:HuggingFaceTB/SmolLM2-{size}-Instruct"
    bot = Steerer(spec, **REFERENCE_OPTIONS, **ROWS[row][1])
    emotions = cycle((*TEST_EMOTIONS, *reversed(TEST_EMOTIONS)))
    words = [word for word in PEOPLE for _ in TEST_EMOTIONS]
    talks = [
        (script, next(emotions), [{"role": "system", "content": PERSONA.format(PEOPLE[w], w)}])
        for w, script in zip(words, SCRIPTS, strict=True)
    ]
    RUN.mkdir(parents=True, exist_ok=True)
    (path := RUN / f"{size}-{row}-conversations.jsonl").touch()
    done = [json.loads(line)["reply"] for line in path.read_text().splitlines()]
    for turn in range(TURNS):
        for script, _, history in talks:
            history.append({"role": "user", "content": script[turn]})
        replies = done[turn * len(talks) : (turn + 1) * len(talks)]
        if not replies:
            requests = [bot.request(history, emotion=e, seed=turn) for _, e, history in talks]
            steps = together(list(map(bot.turn.steps, requests)))
            replies = [reply.text for reply in run(steps, bot.backend)]
            half = "first-five" if turn < TURNS // 2 else "last-five"
            with path.open("a") as file:
                for (script, emotion, _), reply in zip(talks, replies, strict=True):
                    earlier = " ".join(script[max(0, turn - 2) : turn])
                    message = f"(Earlier: {earlier}) " * bool(earlier) + script[turn]
                    case = {"emotion": emotion, "message": message, "reply": reply}
                    print(json.dumps(case | {"source": size, "prompt": f"{row} {half}"}), file=file)
        for (_, _, history), reply in zip(talks, replies, strict=True):
            history.append({"role": "assistant", "content": reply})
    kept = Counter()
    for word, (_, _, history) in zip(words, talks, strict=True):
        for message in history[2::2]:
            kept[word] += word in message["content"].lower().replace("oh dear", "")
    print("Replies that call the user so:", dict(kept))


if __name__ == "__main__":
    main(*sys.argv[1:])
