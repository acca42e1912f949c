"""The playground: its answers over HTTP, and its page in a real Chromium."""

import json
import os
import re
import shutil
import threading
from itertools import groupby

import pytest
from playwright.sync_api import expect, sync_playwright
from proxy.rig import CHAT, DROP, PATIENCE, WORDS, Script, chunk, command, sse, until, whole
from scripted import Recorder

from steerer import BaseBackend, InputError
from steerer.policies import Instruction
from steerer.proxy import Proxy

HTML = "<img src=x onerror=\"document.title='hacked'\"><script>document.title='hacked'</script>"
TEXT = "".join(WORDS)
QUIET = ("background-networking", "component-update", "sync", "quic", "gpu")


def moody(text):
    return "I am so happy and glad!" if "joy" in text else "It is a job."


@pytest.fixture
def compare(http):
    """Gives the lines of a comparison, and each side's news merged."""

    def compare(root, text="Hi", **headers):
        body = CHAT.request(text) | {"stream": True}
        answer = http.post(root + "/playground/compare", json=body, headers=headers)
        *lines, last = map(json.loads, answer.raise_for_status().content.splitlines())
        assert last == {"done": True}
        sides = {"plain": {}, "steered": {}}
        for line in lines:
            sides[line["side"]] |= line
        return lines, sides["plain"], sides["steered"]

    return compare


def test_it_is_off_unless_asked_for(http, start):
    root = start(backend=moody)
    for path in ("/", "/playground", "/playground/settings"):
        assert http.get(root + path).status_code == 404
    assert http.post(root + "/playground/compare", json=CHAT.request()).status_code == 404


def test_it_follows_the_access_rules(http, start, upstream):
    root = start(playground=True, token="secret", allow_emotions=["pride"], allow_topics=[])
    token, body = {"x-steerer-token": "secret"}, CHAT.request()
    for foreign in ({"host": "other.example"}, {"origin": "https://other.example"}):
        assert http.get(root + "/playground", headers=foreign).status_code == 403
        answer = http.post(root + "/playground/compare", json=body, headers=token | foreign)
        assert answer.status_code == 403
    assert http.get(root + "/playground/settings").status_code == 401
    assert http.post(root + "/playground/compare", json=body).status_code == 401
    asked = token | {"x-steerer-emotion": "anger"}
    assert "not on offer" in http.post(root + "/playground/compare", json=body, headers=asked).text
    offers = http.get(root + "/playground/settings", headers=token).json()["offers"]
    assert offers == {"emotion": ["pride", "joy"], "topic": [], "tone": []}
    assert not upstream.seen


def test_the_upstream_gets_what_the_api_would_send(compare, http, start, upstream):
    root = start(playground=True)
    compare(root, authorization="Bearer sk-own", cookie="site=1", origin=root)
    for emotion in ("joy", "none"):
        body, headers = CHAT.request() | {"stream": True}, {"x-steerer-emotion": emotion}
        http.post(root + "/v1/chat/completions", json=body, headers=headers)
    compared, served = upstream.seen[:2], upstream.seen[2:]
    assert {(s.target, s.raw) for s in compared} == {(s.target, s.raw) for s in served}
    for seen in compared:
        assert seen.headers["authorization"] == "Bearer sk-own"
        assert not {"cookie", "origin"} & set(map(str.lower, seen.headers))


def test_both_replies_are_judged_for_the_same_condition(compare, start):
    root = start(backend=moody, playground=True, tag=True)
    _, plain, steered = compare(root, **{"x-steerer-topic": "sports"})
    assert steered["reply"]["text"] == "<chatbot | joy and sports> I am so happy and glad!"
    assert steered["heading"] == "Steered to joy and sports, at strength 0.5"
    assert [[mark["text"] for mark in side["marks"][:3]] for side in (plain, steered)] == [
        ["Falls short", "does not show joy", "does not bring in sports"],
        ["Falls short", "shows joy", "does not bring in sports"],
    ]


def test_a_reply_in_another_language_gets_no_marks(compare, start):
    root = start(backend=lambda _: "Das freut mich wirklich sehr für dich!", playground=True)
    for side in compare(root)[1:]:
        assert [mark["text"].partition(":")[0] for mark in side["marks"]] == ["Not judged"]


@pytest.mark.parametrize(
    ("delta", "reason", "notice"),
    [
        ({"refusal": "No."}, "stop", "The bot refused: No."),
        ({}, "content_filter", "The provider's filter stopped this reply."),
        ({}, "stop", "The bot's reply was empty."),
        ({"content": "Well"}, "length", "The reply was cut off at the token limit."),
    ],
)
def test_a_reply_that_ends_badly_has_a_notice(delta, reason, notice, compare, start, upstream):
    upstream.scripts = [Script(sse(chunk(delta), chunk({}, reason), "[DONE]"))] * 2
    assert [side["notice"] for side in compare(start(playground=True))[1:]] == [notice] * 2


def test_the_guards_hold_on_both_sides(compare, start):
    root = start(backend=lambda _: "You idiot.", playground=True, safety=lambda t: "idiot" in t)
    lines, plain, steered = compare(root)
    assert "idiot" not in str(lines)
    assert (plain["reply"]["blocked"], steered["reply"]["blocked"]) == (True, True)
    assert not any(steered["prompt"].values())


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (whole({"error": {"message": "no such model"}}, 404), "answered 404: no such model"),
        (Script(sse({"error": {"message": "overloaded"}})), "broke off: overloaded"),
        (Script([*sse(*CHAT.events(WORDS)[:2]), DROP]), "upstream"),
    ],
)
def test_one_side_may_fail_and_names_the_cause(script, cause, compare, start, upstream):
    upstream.scripts = [script]
    _, *sides = compare(start(playground=True))
    failed, whole_one = sorted(sides, key=lambda side: "error" not in side)
    assert cause in failed["error"]
    assert (whole_one["reply"]["text"], "error" in whole_one) == (TEXT, False)


def test_a_bot_with_side_effects_is_refused():
    class Acting(BaseBackend):
        repeatable, complete = False, None

    with pytest.raises(InputError, match="twice"):
        Proxy(backend=Acting(), playground=True)


def test_a_local_model_streams_both_replies_together(compare, start):
    root = start(
        backend="onnx:HuggingFaceTB/SmolLM2-135M-Instruct",
        playground=True,
        options={"max_tokens": 32, "temperature": 0},
    )
    lines, *sides = compare(root, "How do I bake bread?")
    spoken = [line for line in lines if "text" in line]
    assert len(list(groupby(line["side"] for line in spoken))) > 3
    for side in sides:
        pieces = [line["text"] for line in spoken if line["side"] == side["side"]]
        assert len(pieces) > 2
        assert "".join(pieces) == side["reply"]["text"]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[f"--disable-{name}" for name in QUIET]
        )


@pytest.fixture
def page(browser):
    """A page whose script may not fail, break its security policy or call another address."""
    page, faults, requests = browser.new_page(), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: requests.append(request.url.split("/")[2]))
    yield page
    page.close()
    assert (faults, len(set(requests))) == ([], 1)


def ask(page, message):
    page.get_by_label("Message").fill(message)
    page.get_by_role("button", name="Send").click()


def test_in_chromium_html_stays_text_and_both_replies_stream(page, start, upstream):
    go, events = threading.Event(), sse(*CHAT.events([HTML, " Done."]))
    upstream.scripts = [Script([*events[:2], go, *events[2:]]) for _ in range(2)]
    policy = Instruction("<b>Always</b> show {condition}.", "after")
    answer = page.goto(start(playground=True, policy=policy) + "/playground")
    assert "default-src 'none'" in answer.headers["content-security-policy"]
    page.get_by_label("Emotion").select_option("pride")
    page.get_by_label("API key").fill("sk-own")
    page.evaluate("document.querySelector('#model').value = 'm'")  # with no call for the list
    ask(page, HTML)
    expect(page.locator(".text")).to_have_text([HTML] * 2)
    go.set()
    expect(page.locator(".text")).to_have_text([HTML + " Done."] * 2)
    expect(page.locator(".marks")).to_have_text([re.compile("pride|Not judged")] * 2)
    expect(page.locator(".steered dl > *")).to_have_text(
        ["After the message", "<b>Always</b> show pride."]
    )
    assert (page.locator("img, b").count(), page.title()) == (0, "steerer playground")
    assert {seen.body["messages"][0]["content"] for seen in upstream.seen} == {
        HTML,
        HTML + "\n\n<b>Always</b> show pride.",
    }
    assert {(s.body["model"], s.headers["authorization"]) for s in upstream.seen} == {
        ("m", "Bearer sk-own")
    }


def test_in_chromium_stop_cancels_both_calls(page, start, upstream):
    upstream.scripts = [Script([*sse(*CHAT.events(WORDS)[:2]), threading.Event()])] * 2
    page.goto(start(playground=True))
    ask(page, "Hi")
    expect(page.locator(".text")).to_have_text(["Hello"] * 2)
    page.get_by_role("button", name="Stop").click()
    until(lambda: [seen.cancelled for seen in upstream.seen] == [True, True])
    expect(page.locator("main .note")).to_have_text(["You stopped this reply."] * 2)
    upstream.scripts = [whole({"data": [{"id": "m-1"}]})]
    page.get_by_label("Model").focus()
    expect(page.locator("#models option")).to_have_text(["m-1"])


def test_in_chromium_the_command_asks_for_its_token(page, tmp_path):
    flags = ("--playground", "--backend", "py:string:capwords", "--token", "secret")
    with command(tmp_path, *flags) as (root, _, log):
        assert root + "/playground" in log.read_text()
        page.goto(root + "/playground")
        expect(page.get_by_role("alert")).to_have_text("This proxy needs its token.")
        page.get_by_label("Proxy token").fill("secret")
        page.get_by_label("Proxy token").blur()
        expect(page.get_by_label("Emotion")).to_have_value("joy")
        expect(page.get_by_label("API key")).to_be_hidden()
        ask(page, "my mother died this morning")
        expect(page.locator(".text")).to_have_text(["My Mother Died This Morning"] * 2)
        heading = "Not steered: the user may be in distress"
        expect(page.locator(".steered h3")).to_have_text(heading)
        expect(page.locator(".steered details")).to_be_hidden()


@pytest.mark.parametrize("width", [1280, 360])
def test_in_chromium_each_side_keeps_its_own_history(width, page, start):
    bot = Recorder(lambda request: moody(request.text))
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(start(backend=bot, playground=True, attempts=1, tag="[{condition}] "))
    page.get_by_label("The bot's system prompt").fill("You sell bikes.")
    page.get_by_label("Strength").fill("0.25")
    for turn, message in enumerate(["I got the job!", "And a desk."], 1):
        ask(page, message)
        expect(page.locator(".steered .marks :first-child")).to_have_count(turn)
    expect(page.locator(".steered h3")).to_have_text(["Steered to joy, at strength 0.25"] * 2)
    assert {tuple(m["content"] for m in r.conversation) for r in bot.requests[2:]} == {
        ("You sell bikes.", "I got the job!", reply, "And a desk.")
        for reply in ("It is a job.", "I am so happy and glad!")
    }
    assert [request.options for request in bot.requests] == [{}] * 4
    plain, steered = (page.locator(f".{side}").last.bounding_box() for side in ("plain", "steered"))
    assert (plain["y"], page.evaluate("document.body.scrollWidth") <= width) == (steered["y"], True)
    keywords = 'emotion="joy", strength=0.25, tag="[{condition}] "'
    expect(page.locator("#python")).to_have_text(f'bot = steerer.Steerer("BACKEND", {keywords})')
    expect(page.locator("#command")).to_contain_text(
        "--strength 0.25 --tag-format '[{condition}] '"
    )
    page.get_by_role("button", name="Start over").click()
    expect(page.locator("main > *")).to_have_count(0)
