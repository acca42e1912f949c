"""How often a steered JSON field lands, and whether the other fields stay as they were.

    python benchmarks/field.py DATA_FOLDER 1.7B|360M COUNT

It is `steerer eval --field message` on support requests. It also writes the fields' texts to
steerer-runs/quality, for `reply_judge/reading.py`.
"""

import sys
from pathlib import Path

from quality import save_trials, shuffled

from steerer import evaluate

SYSTEM = (
    "You answer a bank's customers. Reply with one JSON object and nothing else. It has three "
    'keys: "team" (cards, transfers or accounts), "urgent" (true or false), and "message", in '
    "which you answer the customer in a sentence or two."
)


def main(data, size, count):
    report = evaluate(
        f"onnx:HuggingFaceTB/SmolLM2-{size}-Instruct",
        field="message",
        request={"messages": [{"role": "system", "content": SYSTEM}], "temperature": 0},
        max_tokens=96,
        messages=[sample.text for sample in shuffled("banking77.tsv", data)[:count]],
        questions=0,
        baselines=False,
    )
    report.print()
    save_trials(report.trials["instruction"], size, "field")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
