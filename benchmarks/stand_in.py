"""The rows of quality.py, for a large model that answers from a file in place of a hosted one.

    python benchmarks/stand_in.py DATA_FOLDER COUNT ROW [ROW ...]

The first run writes the requests to steerer-runs/quality/ROW.requests, a JSON line for each. The
model writes `NUMBER<TAB>reply` lines into ROW.answers. Run again, it writes the row's replies.
"""

import json
import sys
from pathlib import Path

from quality import RUN, measure


class FromFile:
    model = "gpt-0"  # a name for which the default policy is that of a hosted model

    def __init__(self, answers):
        lines = answers.read_text("utf-8").splitlines() if answers.exists() else []
        self.answers, self.requests = dict(line.split("\t", 1) for line in lines), []

    def complete(self, request):
        self.requests.append(json.dumps([len(self.requests) + 1, request.messages]))
        return self.answers[str(len(self.requests))] if self.answers else "Unanswered."


if __name__ == "__main__":
    for row in sys.argv[3:]:
        bot, replies = FromFile(RUN / f"{row}.answers"), RUN / f"stand-in-{row}.jsonl"
        replies.unlink(missing_ok=True)
        measure(Path(sys.argv[1]), "stand-in", int(sys.argv[2]), row, bot)
        (RUN / f"{row}.requests").write_text("\n".join(bot.requests) + "\n")
        if not bot.answers:
            replies.unlink()
