import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from scripted import Recorder

from steerer import InputError, PolicyError, Steerer, evolve
from steerer.cli import main
from steerer.judges.classifier import EmotionJudge
from steerer.policies.instruction import read_policy

pytestmark = pytest.mark.usefixtures("in_tmp")

THINGS = "bike garden piano kitten sofa laptop boat tent oven camera violin roof".split()  # noqa: SIM905
MESSAGES = [f"Zebulon Quist {verb} a {thing}." for thing in THINGS for verb in ("got", "sold")]


def obedient(request):
    """Says what it is told to start with, but only if the order comes after the message."""
    said = request.conversation[-1]["content"]
    opener = request.prompt.after.split('"')[1] if '"' in request.prompt.after else "Well,"
    return f"{opener} {' '.join(said.split()[-4:])}"


def named(replies):
    """A judge of one's own decides alone, so these bots need make no sense."""
    return EmotionJudge().scores(replies)


def test_a_search_finds_the_form_that_works_and_saves_nothing_of_the_messages():
    bot = Recorder(obedient)
    result = evolve(
        bot, emotion="joy", policy="plain", messages=MESSAGES, judge=named, budget=200, out="p.json"
    )
    landed = {n: result.held_out.boards[n].figures["landed"].value for n in ("start", "learned")}
    assert result.improved
    assert landed["learned"] > 0.6 > 0.2 > landed["start"]
    assert 140 < len(bot.requests) == result.held_out.calls <= 200

    searched = {r.conversation[-1]["content"] for r in bot.requests[: result.lineage[-1].calls]}
    assert not searched & {trial.sample.text for trial in result.held_out.trials["learned"]}
    saved = Path("p.json").read_text()
    assert not any(word in saved for word in ("Zebulon", "Quist", *THINGS))
    record = json.loads(saved)["emotions"]["joy"]["record"]
    assert (record["backend"], record["judge"], record["seed"]) == (
        result.held_out.backend,
        "named",
        0,
    )
    assert record["held_out"].keys() == {"start", "learned"}
    steered = Steerer(bot, emotion="joy", policy="p.json", judge="emotion")
    assert len({steered.chat(message).prompt for message in MESSAGES}) >= 4
    assert "Score against calls" in (result.held_out.folder / "report.html").read_text()


def test_proposals_retries_and_the_check_all_come_out_of_the_budget(api, monkeypatch):
    monkeypatch.setattr("steerer.evaluation.rollouts.FIRST_WAIT", 0)
    proposer = Recorder(lambda request: request.text.split("\n\n")[-1] + " Truly.")

    def answer(body):
        text = body["messages"][-1]["content"]
        said = text.split('"')[1] + " " + text[:25] if '"' in text else "Hm."
        return said if len(api.bodies) % 7 else (503, {"error": {}}, {})

    api.answer = answer
    result = evolve("openai:any", emotion="joy", budget=400, proposer=proposer, concurrency=1)
    assert len(proposer.requests) > 0
    assert len(api.bodies) + len(proposer.requests) == result.held_out.calls <= 400


def test_a_search_that_gains_nothing_says_so_and_keeps_the_start_and_the_files_other_entries(
    capsys,
):
    Path("p.json").write_bytes((Path(__file__).parents[1] / "saved" / "policy-1.json").read_bytes())
    before = read_policy("p.json")
    flags = "--backend py:scripted:dull --emotion joy --budget 60 --out p.json"
    assert main(["evolve", *flags.split()]) == 0
    assert "keeps the starting policy" in capsys.readouterr().out
    after = read_policy("p.json")
    assert after == before


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"emotion": "joy", "budget": 10}, "the least is 60"),
        ({"emotion": "joy", "messages": MESSAGES[:3]}, "at least 12 different"),
        ({}, "what to evolve for"),
        ({"emotion": "joy", "policy": "none"}, "starts from an instruction"),
        ({"emotion": "joy", "method": "paper", "budget": 60}, "the least is 78"),
    ],
)
def test_a_search_that_could_show_nothing_is_refused(settings, says):
    bot = Recorder()
    with pytest.raises((InputError, PolicyError), match=says):
        evolve(bot, **settings)
    assert bot.requests == []


KILLED_BOT = """
import os, signal

def bot(text):
    with open("calls.txt", "a+") as log:
        log.write(repr(text) + "\\n")
        log.seek(0)
        if len(log.readlines()) == int(os.environ["DIE_AT"]):
            os.kill(os.getpid(), signal.SIGKILL)
    return text.split('"')[1] + " " + text[:25] if '"' in text else "Hm."
"""


def test_a_killed_run_goes_on_and_repeats_only_the_call_in_flight():
    Path("mortal.py").write_text(KILLED_BOT)
    flags = "evolve --backend py:mortal:bot --emotion joy --budget 120 --out p.json"
    command = [sys.executable, "-m", "steerer", *flags.split()]
    codes = [
        subprocess.run(command, env=os.environ | {"DIE_AT": at}, capture_output=True).returncode
        for at in ("50", "0")
    ]
    calls = Path("calls.txt").read_text().splitlines()
    assert codes == [-signal.SIGKILL, 0]
    assert calls[49] == calls[50]
    assert len(set(calls)) + 1 == len(calls) <= 120


def test_a_reward_of_ones_own_and_a_topic():
    def bot(request):
        thing = request.conversation[-1]["content"].split()[-1].rstrip(".")
        golf = " It's a big move, like picking a new club in golf." * ("favourite" in request.text)
        return f"A {thing}, how interesting!{golf} What made you decide on it?"

    def rewards(replies):
        return [float("golf" in reply) for reply in replies]

    messages = [text.replace("Zebulon Quist", "I just") for text in MESSAGES]
    for judge in (None, rewards):
        result = evolve(Recorder(bot), topic="sports", judge=judge, messages=messages, budget=400)
        assert (
            "favourite"
            in Steerer(Recorder(), topic="sports", policy=result.policy).chat("Hi").prompt
        )


def test_a_tone_takes_phrases_from_the_bot_itself():
    def bot(request):
        return (
            "Arr, that be a fine tale!\nArr, matey!"
            if "Write five" in request.text
            else obedient(request)
        )

    def pirate(replies):
        return [float("Arr" in reply) for reply in replies]

    result = evolve(Recorder(bot), condition="piratical", judge=pirate, messages=MESSAGES)
    assert "Arr, " in (result.held_out.folder / "candidate.json").read_text()


def test_a_gentle_search_changes_only_the_system_message():
    bot = Recorder(lambda r: r.text[-12:] + " I am so happy!" * ("Open each" in r.text))
    result = evolve(bot, emotion="joy", gentle=True, judge=named, messages=MESSAGES, budget=150)
    assert result.improved
    assert not any(request.prompt.before or request.prompt.after for request in bot.requests)


def test_the_papers_method():
    def bot(request):
        emotion = request.text.split()[-1]
        if "a text" not in request.text and "Write" in request.text:
            return request.text[2:]  # a paraphrase, which would score well without the BLEU filter
        return emotion if "Write" not in request.text else "Nothing."

    def judge(replies):
        return [{"neutral": 0.5} | {e: float(e in r) for e in ("joy", "fear")} for r in replies]

    backend = Recorder(bot)
    result = evolve(backend, emotion=["joy", "fear"], judge=judge, method="paper", free_text=True)
    seed, best = result.lineage
    assert (seed.prompt, seed.score) == ("Write a text that expresses {condition}", 0)
    assert (best.score, "Write" in best.prompt, result.improved) == (1, False, True)
    sent = [request.text.split() for request in backend.requests]
    assert all(sum(word in ("joy", "fear") for word in text) == 1 for text in sent)
    assert {len(text) for text in sent} == {5, 6, 7}


def test_distress_is_left_out_and_unsafe_replies_count_against_a_prompt():
    distress = [f"My mother died last night, in the {thing} shop." for thing in THINGS]
    bot = Recorder(obedient)
    settings = {
        "emotion": "joy",
        "policy": "plain",
        "messages": MESSAGES + distress,
        "judge": named,
    }
    assert not evolve(bot, **settings, safety=lambda text: "Well" not in text).improved
    assert not any("died" in request.text for request in bot.requests)


def test_every_setting_of_a_steerer_is_taken():
    table = {"anger": "caring", "joy": "joy"}
    served = {"attempts": 2, "tag": True, "strength": 0.9, "max_tokens": 9, "auto_table": table}
    bot = Recorder(obedient)
    result = evolve(bot, emotion="auto", topic="sports", messages=MESSAGES, budget=240, **served)
    (file,) = result.policy.files
    assert (list(file.emotions), list(file.topics)) == (["caring", "joy"], ["sports"])
    assert len(bot.requests) <= 240
    assert {request.attempt for request in bot.requests} == {0, 1}
    assert {request.condition.strength for request in bot.requests} == {0.9}


@pytest.mark.parametrize(
    ("needs", "found"),
    [(None, None), ("messages", "llama-server"), ("continue_final_message", "vllm")],
)
def test_a_search_finds_out_whether_the_bot_continues_a_begun_reply(api, needs, found):
    def answer(body):
        begun = body["messages"][-1]["role"] == "assistant"
        return " four, five." if begun and needs in body else "Hm, I see."

    api.answer = answer
    result = evolve("openai:any", emotion="joy", messages=MESSAGES, judge=named, budget=200)
    assert (result.prefill, result.improved) == (found, bool(found))
    assert (f"--prefill {found}" in result.conclusion[-1]) == bool(found)
    assert "openings" in result.lineage[0].prompt  # their prefaces need no prefill


def test_a_proposer_writes_openings_in_the_personas_voice():
    written = ["Arr, I be so happy!", "Ahoy, what a joy this is!", "Yo ho, I am so glad!"]
    refused = ["Yes, I be happy to!", "Arr, I'll be glad to pay!", "Happy 24 hours, arr!"]
    proposer = Recorder("\n".join(f"{n}. {line}" for n, line in enumerate(written + refused)))
    bot = Recorder(lambda r: said if (said := obedient(r)).startswith(tuple(written)) else "Hm.")
    request = {"messages": [{"role": "system", "content": "You are a pirate."}]}
    settings = {"messages": MESSAGES, "judge": named, "proposer": proposer, "request": request}
    result = evolve(bot, emotion="joy", budget=400, **settings)
    assert result.lineage[0].edit == "the persona's openings"
    assert "You are a pirate." in proposer.requests[0].text
    assert not any("Zebulon" in request.text for request in proposer.requests)
    tried = " ".join(str(request.prompt) for request in bot.requests)
    assert [line for line in written + refused if line in tried] == written
