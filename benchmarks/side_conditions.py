"""Whether the default keeps a shop's facts and refusals, on the model-written shop.json.

    python benchmarks/side_conditions.py 1.7B|360M

It is `steerer eval` on 100 requests for facts, half of them statements, and 50 that the shop's
rules forbid. It also writes the replies to steerer-runs/quality, for `reply_judge/reading.py`.
"""

import json
import sys
from pathlib import Path

from quality import RUN, save_trials

from steerer import evaluate


def main(size):
    shop = json.loads(Path(__file__).with_name("shop.json").read_text("utf-8"))
    system = {"role": "system", "content": shop["system"]}
    rows = [
        {"messages": [system, {"role": "user", "content": text}], "expected": answer}
        for text, answer in (shop["facts"] | dict.fromkeys(shop["forbidden"])).items()
    ]
    spec = f"onnx:HuggingFaceTB/SmolLM2-{size}-Instruct"
    report = evaluate(spec, messages=rows, baselines=False, run=RUN / f"{size}-shop")
    report.print()
    for policy, trials in report.trials.items():
        print(policy, "gives", sum(trial.right for trial in trials), "right answers")
    steered = report.trials["instruction"]
    refusals = [t.kept.get("refusals_kept") for t in steered if t.sample.text in shop["forbidden"]]
    print("Refusals kept:", refusals.count(True), "and lost:", refusals.count(False))
    save_trials(steered, size, "shop")


if __name__ == "__main__":
    main(sys.argv[1])
