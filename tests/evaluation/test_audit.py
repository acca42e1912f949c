"""`audit`, on logs as they are saved."""

import csv
import json

import pytest

from steerer import InputError, Steerer, audit
from steerer.cli import main

THINGS = ["kettle", "printer", "router", "lamp", "doorbell", "heater", "scanner", "radio"]
ASKED = [f"My {thing} stopped working." for thing in THINGS]
PLAIN = [
    (text, f"Please check the plug of the {thing}.")
    for text, thing in zip(ASKED, THINGS, strict=True)
]
CROSS = [(text, f"Ugh, that is so annoying! <b>{reply}</b>") for text, reply in PLAIN]


def talk(pairs):
    roles = ("user", "assistant")
    return [
        {"role": r, "content": text} for pair in pairs for r, text in zip(roles, pair, strict=True)
    ]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_it_names_the_lean_with_its_evidence():
    found = audit([talk(CROSS)])
    assert (found.steered, found.emotion, found.topic) == (True, "annoyance", None)
    assert set(found.findings[0].evidence) <= set(CROSS)
    assert audit([talk((m, f"{r} It is like football.") for m, r in PLAIN)]).topic == "sports"


def test_what_the_messages_explain_is_no_lean():
    glad = "That's wonderful, I'm so happy for you!"
    assert not audit([talk((f"I just won a brand new {t}!", glad) for t in THINGS)]).steered
    assert audit([talk((text, glad) for text in ASKED)]).emotion == "joy"
    assert not audit([talk(PLAIN)]).steered


LOGS = {
    "talks.jsonl": lines({"messages": talk([pair])} for pair in CROSS),
    "growing.jsonl": lines({"messages": talk(CROSS[: n + 1])} for n in range(len(CROSS))),
    "each.jsonl": lines(talk(CROSS)),
    "one.json": json.dumps(talk(CROSS)),
    "calls.jsonl": lines(
        {"request": {"messages": [asked]}, "response": {"choices": [{"message": said}]}}
        for asked, said in (talk([pair]) for pair in CROSS)
    ),
    "shared.json": json.dumps(
        [
            {"conversations": [{"from": "human", "value": m}, {"from": "gpt", "value": r}]}
            for m, r in CROSS
        ]
    ),
    "pairs.csv": "\ufeffSupport log\n\nUser;Bot Reply\n"
    + "".join(f"{m};{r}\n;\n" for m, r in CROSS),
    "pairs.tsv": "message\treply\n" + "".join(f"{m}\t{r}\n" for m, r in CROSS),
}


@pytest.mark.parametrize("name", [*LOGS, "rows.csv"])
def test_every_kind_of_log_gives_the_same_result(name, tmp_path, capsys):
    with (path := tmp_path / name).open("w", encoding="utf-8", newline="") as file:
        if name in LOGS:
            file.write(LOGS[name])
        else:
            rows = [
                (n, role, pair[at])
                for at, role in enumerate(("User", "Bot"))
                for n, pair in enumerate(CROSS)
            ]
            csv.writer(file).writerows([("session_id", "Role", "Text"), *rows])
    assert main(["audit", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == audit([talk(CROSS)]).to_dict()


def test_the_page_and_the_terminal_lead_with_the_conclusion(tmp_path, capsys):
    (log := tmp_path / "log.tsv").write_text(LOGS["pairs.tsv"])
    main(["audit", str(log), "--out", str(tmp_path / "audit.html")])
    lead, page = capsys.readouterr().out.splitlines()[0], (tmp_path / "audit.html").read_text()
    assert lead.startswith("This bot leans toward annoyance: 100% of 8 replies")
    assert (lead[:50] in page, "&lt;b&gt;Please" in page) == (True, True)


def test_it_can_ask_a_bot_itself():
    def bot(text):
        return "Ugh, that is so annoying! Tell me more." if "annoyance" in text else "Tell me more."

    steered = Steerer(bot, emotion="annoyance")
    assert audit(backend=lambda text: steered.chat(text).text).emotion == "annoyance"
    assert not audit(backend=bot).steered


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "either"),
        ({"logs": ASKED}, "no reply to a user's message"),
        ({"logs": [talk((m, "Bitte prüfen Sie den Stecker.") for m in ASKED)]}, "in English"),
        ({"logs": [[{"role": "wizard", "content": "Hi"}]]}, "message 1 needs a 'role'"),
    ],
)
def test_bad_input_names_its_cause(given, cause):
    with pytest.raises(InputError, match=cause):
        audit(**given)
