import asyncio
import random
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
import transformers
from scripted import SMALL

from steerer import Steerer
from steerer.adapters.onnx import decoder, prefixes
from steerer.adapters.onnx.decoder import Decoder
from steerer.adapters.onnx.sampling import Sampler
from steerer.types.request import Request

SIZES = {
    "hidden_size": 128,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "head_dim": 32,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "initializer_range": 0.1,
    "vocab_size": 49152,
}
SCALED = {"rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 128}
LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 16, "long_factor": [2.0] * 16}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL)

    def save(family="llama", generation=None, **changes):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(family, **SIZES | changes)
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        for weight in (weight for weight in model.parameters() if weight.ndim == 1):
            weight.data += 0.3 * torch.randn_like(weight)  # norms and biases start out as no-ops
        model.generation_config.update(**generation or {})
        folder = tmp_path_factory.mktemp("model")
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return model, str(folder)

    return save


@pytest.fixture(autouse=True)
def own_cache(request, monkeypatch, tmp_path_factory):
    if "saved" in request.fixturenames:
        monkeypatch.setenv("STEERER_CACHE", str(tmp_path_factory.getbasetemp() / "converted"))


@pytest.fixture(scope="module")
def tiny(saved):
    return saved()[1]


@pytest.fixture
def passes(monkeypatch):
    """The tokens of each pass of the model, by row."""
    seen, run = [], Decoder._run
    monkeypatch.setattr(Decoder, "_run", lambda d, ids, *r: (seen.append(ids), run(d, ids, *r))[1])
    return seen


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("llama", {"attention_bias": True, "mlp_bias": True}),
        ("llama", {"rope_parameters": SCALED | LLAMA3}),
        ("mistral", {"sliding_window": 256}),
        ("qwen2", {"tie_word_embeddings": True}),
        ("qwen3", {"head_dim": 64, "rope_parameters": SCALED | {"rope_type": "yarn"}}),
    ],
)
def test_logits_are_those_of_transformers(saved, monkeypatch, passes, family, changes):
    (model, folder), ours, pick = saved(family, **changes), [], Sampler.pick
    monkeypatch.setattr(Sampler, "pick", lambda s, row: (ours.append(row.copy()), pick(s, row))[1])
    bot = Steerer(f"onnx:{folder}")
    bot.chat("One, two, three. " * 25, max_tokens=4)
    ids = [token for (row,) in passes for token in row]
    with torch.no_grad():
        exact = model(torch.tensor([ids]), logits_to_keep=4).logits[0].numpy()
    assert len(passes) == 5  # the prompt took two
    assert np.linalg.norm(np.stack(ours) - exact) < 0.08 * np.linalg.norm(exact)
    assert bot.backend.context == changes.get("sliding_window", 512)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"family": "gemma"}, "a gemma model"),
        ({"rope_parameters": SCALED | LONGROPE}, "longrope"),
        ({"generation": {"no_repeat_ngram_size": 2}}, "no_repeat_ngram_size"),
    ],
)
def test_other_models_fall_to_transformers(saved, caplog, changes, reason):
    bot = Steerer(f"onnx:{saved(**changes)[1]}")
    assert bot.backend.name.startswith("hf:")
    assert reason in caplog.text
    assert bot.chat("Hi", max_tokens=2).raw


def test_a_models_own_repetition_penalty_holds(saved):
    folder = saved(generation={"repetition_penalty": 0.2})[1]  # below 1, it shows at once
    fast, exact = (Steerer(f"{engine}:{folder}", max_tokens=1) for engine in ("onnx", "hf"))
    assert fast.chat("Hi").raw == exact.chat("Hi").raw != fast.chat("Hi", repetition_penalty=1).raw


def test_a_short_request_joins_a_running_one_and_leaves_first(tiny, passes, monkeypatch):
    backend, permits, write = Steerer(f"onnx:{tiny}").backend, threading.Semaphore(2), Decoder.write
    monkeypatch.setattr(Decoder, "write", lambda own: (permits.acquire(timeout=30), write(own)))
    long, short = (
        Request([{"role": "user", "content": "Hi"}], options={"max_tokens": n}) for n in (80, 4)
    )

    async def main():
        pieces = backend.astream(long)
        await anext(pieces)
        answer = asyncio.create_task(backend.acomplete(short))
        await asyncio.sleep(0)
        permits.release(8)
        await answer
        made = len(passes)
        permits.release(80)
        return answer.result(), made, [piece async for piece in pieces][-1]

    answer, made, end = asyncio.run(main())
    assert (answer.raw, len(end.raw)) == (end.raw[:4], 80)
    assert made <= 12
    assert sum(len(rows) == 2 for rows in passes) == 3


def test_a_converted_model_runs_without_torch(tiny):
    ours = Steerer(f"onnx:{tiny}").chat("Hi", max_tokens=2).raw
    code = f"""
import sys, steerer
print(steerer.Steerer({f"onnx:{tiny}"!r}).chat("Hi", max_tokens=2).raw, "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{ours} False\n"


def test_earlier_turns_are_not_read_again(passes):
    bot, history, read = Steerer(f"onnx:{SMALL}", max_tokens=6), [], []
    for number in range(4):
        history.append({"role": "user", "content": f"Name an animal with {number} legs."})
        passes.clear()
        history.append({"role": "assistant", "content": bot.chat(history).text})
        read.append(len(passes[0][0]))
        bot.chat([{"role": "system", "content": "Be brief."}, history[-2]])  # someone else's turn
    assert max(read[1:]) <= 22


@pytest.mark.parametrize("seed", range(3))
def test_a_reply_is_the_same_whatever_runs_beside_or_before_it(tiny, monkeypatch, seed):
    rng, backend = random.Random(seed), Steerer(f"onnx:{tiny}").backend
    requests = [
        Request(
            [{"role": "user", "content": "la " * rng.randrange(90) + str(rng.randrange(3))}],
            options={"max_tokens": rng.randint(1, 20), "temperature": 1, "seed": 0},
        )
        for _ in range(14)
    ]
    alone = [backend.complete(request) for request in requests]
    monkeypatch.setattr(backend, "batch_size", 4)
    monkeypatch.setattr(decoder, "CHUNK", 16)
    monkeypatch.setattr(decoder, "MOST_CACHE_BYTES", 400_000)
    monkeypatch.setattr(prefixes, "MOST_TEXTS", 1)
    assert backend.batch(requests) == alone
