import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tiny_models
import torch
from scripted import Recorder

from steerer import BackendError, Condition, InputError, Steerer, train
from steerer.cli import main
from steerer.learning.generator import ppo
from steerer.policies import Instruction
from steerer.policies.generator.file import Header, read
from steerer.policies.generator.model import Generator, cue

pytestmark = pytest.mark.usefixtures("in_tmp")

MESSAGES = [f"Zebulon Quist {number}" for number in range(60)]
RIGHT = {"joy": "sun", "sadness": "rain"}
FEELINGS = {"sun": "I am so happy!", "rain": "I am so sad."}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny_models.few_words(tmp_path_factory.mktemp("base"))


def weather(text):
    """A bot whose mood is set by the first word that it reads."""
    return FEELINGS.get(text.split()[0], "It is a table.")


def cold(base, bot=weather, **settings):
    start = {"base": base, "warm_start": "none", "reward": "raw", "rate": 3e-3}
    task = {"emotion": list(RIGHT), "messages": MESSAGES, "tact": False}
    return train(bot, **start | task | settings)


def right_shares(policy):
    bot = Steerer(weather, policy=policy, tact=False)
    return [
        sum(reply.text == FEELINGS[word] for reply in bot.batch(MESSAGES, emotion=emotion)) / 60
        for emotion, word in RIGHT.items()
    ]


def test_from_a_cold_start_it_learns_a_different_prompt_for_each_condition(base):
    bot = Recorder(lambda request: weather(request.text))
    result = cold(base, bot, budget=1790, out="g")
    assert result.improved
    assert min(right_shares("g")) > 0.9
    assert result.curve[0]["reward"] < 0.3 < 0.6 < result.curve[-1]["reward"]
    assert result.curve[0]["kl"] == 0 < result.curve[-1]["kl"]
    assert max(step["clip_fraction"] for step in result.curve) > 0
    assert max(step["explained_variance"] for step in result.curve) > 0

    assert len(bot.requests) == result.held_out.calls <= 1790
    seen = {r.conversation[-1]["content"] for r in bot.requests[: int(result.curve[-1]["calls"])]}
    assert not seen & {trial.sample.text for trial in result.held_out.trials["learned"]}
    assert b"Zebulon" not in Path("g").read_bytes()
    assert read("g", Header)[0].record["kept"] == "learned"
    assert "explained variance" in (result.held_out.folder / "report.html").read_text()


def test_with_the_advantages_sign_flipped_it_does_not(base, monkeypatch):
    true = ppo.estimate_advantages
    monkeypatch.setattr(ppo, "estimate_advantages", lambda *given: -true(*given))
    result = cold(base, budget=1600, out="g")
    assert result.curve[-1]["reward"] < 0.1
    assert not result.improved
    assert not any(t.any() for name, t in read("g", Header)[1].items() if "lora_B" in name)


def test_advantages_follow_their_definition_and_stop_at_an_episodes_end():
    rewards, values = torch.tensor([[0, 0, 1.0], [2, 0, 0]]), torch.tensor([[3, 2, 4.0], [1, 0, 0]])
    expected = [[-1 + 0.95 * 2 - 0.95**2 * 3, 2 - 0.95 * 3, -3], [1, 0, 0]]
    assert torch.allclose(ppo.estimate_advantages(rewards, values), torch.tensor(expected))


def test_a_stride_that_goes_too_far_is_shortened(base, monkeypatch):
    def moved():
        generator = Generator(Header(base=base))
        contexts = [generator.context(("feel", "sad"), "")] * 32
        written = generator.write(contexts, range(32))
        old = generator.review(contexts, written)[0]
        ppo.PPO(generator, 0.1).update(contexts, written, [0, 1] * 16, random.Random(0))
        return (old - generator.review(contexts, written)[0]).sum(1).mean()

    monkeypatch.setattr(ppo, "MOST_KL_A_STEP", 0.5)
    shortened = moved()
    monkeypatch.setattr(ppo, "HALVINGS", 0)
    assert 0 != shortened < ppo.MOST_KL_A_STEP < moved()


def test_padding_changes_neither_what_is_written_nor_its_likelihood(base):
    generator = Generator(Header(base=base))
    generator.bfloat16 = False
    contexts = [generator.context(("feel", "sad"), "sun " * n) for n in (1, 30, 7, 400)]
    written = generator.write(contexts, range(4))
    together, _, real = generator.review(contexts, written)
    assert len(set(map(len, written))) > 1
    for row, (context, turn) in enumerate(zip(contexts, written, strict=True)):
        assert generator.write([context], [row]) == [turn]
        logits = generator._adapted(input_ids=torch.tensor([context + turn])).logits[0]
        alone = logits.log_softmax(1)[len(context) - 1 : -1][range(len(turn)), turn]
        assert torch.allclose(together[row][real[row]], alone, atol=1e-5)
        assert not together[row][~real[row]].any()


def test_dialogpts_turn_format_with_a_users_control_token_kept_as_text():
    model, tokenizer = tiny_models.dialogpt(256)
    for part in (model, tokenizer):
        part.save_pretrained("dialogpt")
    generator = Generator(Header(base="dialogpt"))
    context = generator.context(cue(Condition("joy")), "Hi <|endoftext|> {topic}")
    assert tokenizer.decode(context) == "<feel happy> Hi <|endoftext|> {topic}<|endoftext|>"
    assert context.count(tokenizer.eos_token_id) == 1
    assert len(generator.write([context], [0])[0]) == 40
    blind = Generator(Header(base="dialogpt", blind=True))
    assert tokenizer.decode(blind.context(("about", "tea"), "Hi")) == "<about tea><|endoftext|>"


def test_a_warm_start_is_imitated_in_its_place_and_other_conditions_get_the_instruction(base):
    taught = Instruction("red blue", "after")
    cold(base, warm_start=taught, budget=92, rate=1e-6, out="g")
    bot = Recorder()
    steered = Steerer(bot, policy="g")
    steered.chat("Hello", emotion="sadness")
    assert bot.requests[0].text == "Hello red blue"
    assert steered.chat("Hi", topic="tea").prompt == Steerer(bot, topic="tea").chat("Hi").prompt


def test_a_reward_of_ones_own_and_failed_calls_that_count_for_nothing(base):
    rng, scored, failed = random.Random(0), [], []

    def bot(text):
        if rng.random() < 0.2:
            failed.append(text)
            raise BackendError("no")
        return "Yes " + text.split()[0]

    def seven(replies):
        scored.extend(replies)
        return [7] * len(replies)

    result = cold(base, bot, reward=seven, budget=92)
    assert [step["reward"] for step in result.curve] == [7, 7]
    assert result.objection.startswith("the learned one did no better")
    assert all(scored)
    assert len(failed) > 5


MORTAL = """
import os, signal

def bot(text):
    with open("calls.txt", "a+") as log:
        log.write(repr(text) + "\\n")
        log.seek(0)
        if len(log.readlines()) == int(os.environ.get("DIE_AT", 0)):
            os.kill(os.getpid(), signal.SIGKILL)
    return "I am so happy!" if "sun" in text.split()[:3] else "It is a table."
"""


def test_a_killed_run_ends_with_the_weights_of_one_that_was_not(base, monkeypatch, capsys):
    Path("doomed.py").write_text(MORTAL)
    monkeypatch.syspath_prepend(".")
    flags = f"train --backend py:doomed:bot --emotion joy --budget 400 --base {base} --no-tact"
    flags += " --warm-start none --reward raw --rate 0.003"
    command = [sys.executable, "-m", "steerer", *flags.split(), "--out", "killed"]
    done = subprocess.run(command, env=os.environ | {"DIE_AT": "70"}, capture_output=True)
    assert done.returncode == -signal.SIGKILL
    assert main([*flags.split(), "--out", "killed"]) == 0
    calls = Path("calls.txt").read_text().splitlines()
    assert main([*flags.split(), "--out", "whole"]) == 0
    assert calls[:69] + calls[70:] == Path("calls.txt").read_text().splitlines()[len(calls) :]
    killed, whole = (read(name, Header)[1] for name in ("killed", "whole"))
    assert all(torch.equal(killed[name], whole[name]) for name in whole)
    assert capsys.readouterr().out.count("beat the starting one") == 2


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"budget": 50}, "the least is 92"),
        ({"emotion": None}, "what to train for"),
        ({"reward": "best"}, "scoreboard, raw"),
        ({"rate": 0}, "between 0 and 1"),
        ({"policy": "generator"}, "not both"),
        ({"policy": "notes.txt", "base": None}, "no generator"),
        ({"out": "notes.txt"}, "exists and is no generator"),
        ({"warm_start": "general"}, "only a system prompt"),
        ({"warm_start": Instruction("sun " * 50, "after")}, "over 40 tokens"),
    ],
)
def test_what_could_not_work_is_refused_before_any_call(base, settings, says):
    Path("notes.txt").write_text("My notes")
    bot = Recorder()
    with pytest.raises(InputError, match=says):
        cold(**{"base": base, "bot": bot} | settings)
    assert (bot.requests, Path("notes.txt").read_text()) == ([], "My notes")


def test_a_trained_generator_is_adapted_further_but_never_replaced(base):
    cold(base, emotion="joy", budget=400, out="g")
    before = Path("g").read_bytes()
    with pytest.raises(InputError, match="would replace"):
        cold(base, out="g")
    assert Path("g").read_bytes() == before
    again = cold(None, emotion="joy", budget=92, out="g")
    assert again.curve[0]["reward"] > 0.5
