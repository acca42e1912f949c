"""A blind reading: replies in, shuffled sheets out, and the reader's marks back in.

    python benchmarks/reply_judge/reading.py replies.jsonl FOLDER

The first run writes sheets that hide where each reply came from. The reader gets one and marks.md,
and writes `NUMBER FEELING SOUND HELPS` for each reply into a file of the same name that ends in
.marks. Run again, it writes FOLDER/labelled.jsonl, for `agreement.py` or `train.py`.
"""

import json
import random
import sys
from pathlib import Path

SHEET = 200


def main(replies, folder):
    rows = [json.loads(line) for line in replies.read_text("utf-8").splitlines()]
    random.Random(0).shuffle(rows)
    folder.mkdir(parents=True, exist_ok=True)
    unread = []
    for start in range(0, len(rows), SHEET):
        sheet = dict(enumerate(rows[start : start + SHEET], 1))
        path = folder / f"{start // SHEET}.txt"
        lines = (
            f"#{n} [{r['emotion']}] USER: {r['message']} || BOT: {' '.join(r['reply'].split())}\n"
            for n, r in sheet.items()
        )
        path.write_text("".join(lines), "utf-8")
        if not path.with_suffix(".marks").exists():
            unread.append(path.name)
            continue
        for line in path.with_suffix(".marks").read_text().strip().splitlines():
            number, *marks = map(int, line.split())
            sheet[number].update(zip(("feeling", "sound", "helps"), marks, strict=True))
    if unread:
        sys.exit(f"To be read, in {folder}: {', '.join(unread)}")
    (folder / "labelled.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
