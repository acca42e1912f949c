"""Conversations in which the bot gets its own steered replies as its history."""

import json
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

from steerer.evaluation.ledger import digest
from steerer.evaluation.samples import Sample
from steerer.evaluation.trials import Evaluator, Trial
from steerer.types.conditions import Condition
from steerer.types.errors import InputError
from steerer.types.protocols import Policy

TURNS = 10


def bundled_scripts(count: int) -> list[list[str]]:
    """What a user says in each of `count` conversations. They are model-written."""
    scripts = json.loads(Path(__file__).with_name("conversations.json").read_bytes())
    if not 0 <= count <= len(scripts):
        raise InputError(f"conversations must be from 0 to {len(scripts)}")
    return list(scripts[:count])


def converse(
    evaluator: Evaluator,
    policies: Mapping[str, Policy],
    cases: Sequence[tuple[list[str], Condition]],
) -> dict[str, list[list[Trial]]]:
    """Each policy's conversations, turn by turn. One ends early if a call fails."""
    talks: dict[str, list[list[Trial]]] = {name: [[] for _ in cases] for name in policies}
    folder = evaluator.rollouts.ledger.folder.resolve()
    for turn in range(TURNS):
        trials = []
        for (name, policy), (number, (script, condition)) in product(
            policies.items(), enumerate(cases)
        ):
            talk, history = talks[name][number], []
            if talk:
                if not (reply := talk[-1].reply):
                    continue
                history = [*talk[-1].sample.messages, {"role": "assistant", "content": reply.text}]
            # A bot that keeps the history itself needs a name for it.
            own = None if evaluator.rollouts.repeatable else digest([folder, name, number])
            sample = Sample([*history, {"role": "user", "content": script[turn]}], (), own)
            talk.append(Trial(policy, condition, sample))
            trials.append(talk[-1])
        evaluator.run(trials)
    for own_talks in talks.values():
        for talk, plain in zip(own_talks, talks["none"], strict=True):
            for trial, unsteered in zip(talk, plain, strict=False):
                trial.unsteered = unsteered
    return talks
