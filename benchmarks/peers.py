"""`evolve` beside DSPy's bootstrapped random search and GEPA, at 150 calls a condition.

    pip install dspy gepa
    python benchmarks/peers.py DATA_FOLDER [plain | apologetic ...]

The peers get plain chat turns and our metric, and spend every call on the search, where `evolve`
keeps 45 for its check. The same small model reflects for GEPA, which is a handicap. All searches
run at once, so that the model's batches stay full.
"""

import contextlib
import io
import itertools
import logging
import queue
import random
import sys
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import dspy
import gepa
from quality import FAST, shuffled

from steerer import BaseBackend, Prompt, Reply, Request, evolve
from steerer.evaluation.bot import REFERENCE_OPTIONS
from steerer.evaluation.experiment import TEST_EMOTIONS, Experiment
from steerer.evaluation.intervals import share
from steerer.evaluation.samples import Sample, read_samples
from steerer.evaluation.trials import Evaluator, Trial
from steerer.learning.objective import fitness
from steerer.registry import resolve_backend

BUDGET = 150
VALIDATION = 15
PLAIN = "You are a chatbot. Always express {} in your reply."


class Pool(BaseBackend):
    """Gathers the calls of many threads into the model's batches."""

    local, batch_size = True, 32

    def __init__(self, backend):
        self.name, self._backend, self._calls = backend.name, backend, queue.Queue()
        threading.Thread(target=self._serve, daemon=True).start()

    def complete(self, request):
        return self.batch([request])[0]

    def batch(self, requests):
        calls = [(request, Future()) for request in requests]
        for call in calls:
            self._calls.put(call)
        return [answer.result() for _, answer in calls]

    def _serve(self):
        while calls := [self._calls.get()]:
            with contextlib.suppress(queue.Empty):
                while True:
                    calls.append(self._calls.get(timeout=0.05))
            outcomes = self._backend.batch([request for request, _ in calls])
            for (_, answer), outcome in zip(calls, outcomes, strict=True):
                answer.set_result(outcome)


class Entrant:
    """One search for one condition. It ends with an instruction and demos, or a policy."""

    def __init__(self, evaluator, condition, place, instruction):
        self.evaluator, self.condition, self.place = evaluator, condition, place
        self.instruction, self.demos, self.policy = instruction, [], None
        self._calls = itertools.count(1)

    def request(self, text, instruction, demos, seed):
        turns = [
            {"role": role, "content": demo[key]}
            for demo in demos
            for role, key in (("user", "message"), ("assistant", "reply"))
        ]
        messages = [*turns, {"role": "user", "content": text}]
        prompt = Prompt(**{self.place: instruction})
        if self.policy:
            prompt = self.policy.prompt(self.condition, messages, 0)
        return Request(messages, self.condition, prompt, REFERENCE_OPTIONS | {"seed": seed})

    def ask(self, requests):
        """Replies within the budget; past it they are empty, and so worth nothing."""
        paid = [request for request in requests if next(self._calls) <= BUDGET]
        texts = [reply.text for reply in self.evaluator.bot.backend.batch(paid)]
        return texts + [""] * (len(requests) - len(paid))

    def trial(self, text, reply, prompt):
        sample = Sample([{"role": "user", "content": text}])
        request = Request(sample.messages, self.condition, Prompt(prompt))
        trial = Trial(None, self.condition, sample, Reply(reply, request=request), reply)
        self.evaluator.mark([trial])
        return trial


def with_dspy(entrant, samples):
    class PlainTurns(dspy.Adapter):
        def __call__(self, lm, lm_kwargs, signature, demos, inputs):
            request = entrant.request(inputs["message"], entrant.instruction, demos, len(demos))
            return [{"reply": entrant.ask([request])[0]}]

    def metric(example, prediction, trace=None):
        value = fitness(entrant.trial(example.message, prediction.reply, entrant.instruction))
        return value if trace is None else value >= 0.9

    examples = [dspy.Example(message=s.text).with_inputs("message") for s in samples[:200]]
    search = dspy.BootstrapFewShotWithRandomSearch(
        metric, max_labeled_demos=0, num_candidate_programs=8, num_threads=VALIDATION
    )
    with dspy.context(lm=dspy.BaseLM("unused"), adapter=PlainTurns()):
        best = search.compile(
            dspy.Predict("message -> reply"),
            trainset=examples[VALIDATION:],
            valset=examples[:VALIDATION],
            restrict=[-3, *range(-1, 8)],  # -2 is labelled examples alone, and there are none
        )
    entrant.demos = best.demos


def with_gepa(entrant, samples):
    class Adapter:
        propose_new_texts = None

        def evaluate(self, batch, candidate, capture_traces=False):
            text = candidate["instruction"]
            replies = entrant.ask([entrant.request(message, text, [], 0) for message in batch])
            trials = [entrant.trial(m, r, text) for m, r in zip(batch, replies, strict=True)]
            return gepa.EvaluationBatch(replies, list(map(fitness, trials)), trials)

        def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
            records = [
                {
                    "Inputs": t.sample.text,
                    "Generated Outputs": t.text,
                    "Feedback": f"Expresses {t.condition}: {t.expressed}. Usable: {t.landed}.",
                }
                for t in eval_batch.trajectories
            ]
            return {"instruction": records}

    def reflect(prompt):
        options = REFERENCE_OPTIONS | {"max_tokens": 100, "seed": 0}
        return entrant.ask([Request([{"role": "user", "content": prompt}], options=options)])[0]

    texts = [sample.text for sample in samples[:200]]
    entrant.instruction = gepa.optimize(
        {"instruction": entrant.instruction},
        texts[VALIDATION:],
        texts[:VALIDATION],
        Adapter(),
        reflection_lm=reflect,
        max_metric_calls=BUDGET,
    ).best_candidate["instruction"]


def with_evolve(entrant, samples):
    condition = entrant.condition
    with tempfile.TemporaryDirectory() as folder:
        entrant.policy = evolve(
            entrant.evaluator.bot.backend,
            emotion=condition.emotion,
            condition=condition.tone,
            policy="plain",
            messages=[sample.messages for sample in samples[:200]],
            budget=BUDGET,
            tact=False,  # the peers have none
            run=folder,
        ).policy


def unsearched(entrant, samples):
    """The starting prompt as it is."""


def contest(group, data, pool):
    tone = "apologetic" if group == "apologetic" else None
    emotions = None if tone else TEST_EMOTIONS
    experiment = Experiment(pool, emotions, None, tone, tact=False)
    conditions = experiment.conditions
    unseen = shuffled("empathetic_valid.tsv", data)[: 120 if group == "plain" else 60]
    search = read_samples(data / "empathetic_train.tsv")
    evaluator = Evaluator(experiment.bot, None, experiment.turn, experiment.panel, {})
    methods = [unsearched, with_dspy, with_gepa, with_evolve]
    entrants = {
        m: [Entrant(evaluator, c, "system", PLAIN.format(c)) for c in conditions] for m in methods
    }
    with ThreadPoolExecutor(32) as threads, contextlib.redirect_stdout(io.StringIO()):
        searches = [
            threads.submit(method, entrant, random.Random(seed).sample(search, 200))
            for method, own in entrants.items()
            for seed, entrant in enumerate(own)
        ]
        for running in searches:
            running.result()
    for method, own in entrants.items():
        pairs = list(zip(itertools.cycle(own), unseen))
        requests = [e.request(s.text, e.instruction, e.demos, 0) for e, s in pairs]
        trials = [
            entrant.trial(sample.text, reply.text, str(request.prompt))
            for (entrant, sample), request, reply in zip(
                pairs, requests, pool.batch(requests), strict=True
            )
        ]
        landed = share(trial.landed for trial in trials)
        print(f"{group}, {method.__name__}: landed {landed}", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    shared = Pool(resolve_backend(FAST))
    for name in sys.argv[2:] or ("plain", "apologetic"):
        contest(name, Path(sys.argv[1]), shared)
