"""Whatever a turn does with its steps, each format stays valid. These turns stand in for guards."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from proxy.rig import CHAT, Script, sse, until, whole

from steerer import Completion, Prompt, Reply, Usage
from steerer.proxy import wrap
from steerer.steps import Ask, Open, Read, Work, place
from steerer.turn import Turn

FALLBACK = "I cannot say that."


@pytest.fixture(params=["served", "wrapped"])
def client_with(request, api, upstream, start, http, monkeypatch, steering):
    def client_with(steps):
        monkeypatch.setattr(
            Turn, "steps", lambda _, request, stream, skipped: steps(request, stream)
        )
        if request.param == "served":
            return api.client(start(), http_client=http)
        return wrap(api.client(upstream.root, http_client=http), **steering)

    return client_with


def checked(request, stream):
    """Releases a sentence at a time. At "BAD" it asks again if it can, and else falls back."""
    for prompt in (Prompt("Be glad."), Prompt()):
        asked = replace(request, prompt=prompt)
        skipped = None if prompt else "unsafe"
        if not stream:
            end = yield Ask(asked, skipped)
            if "BAD" not in end.text:
                return Reply(end.text, raw=end.raw, skipped=skipped)
            continue
        yield Open(asked, skipped, tentative=bool(prompt))
        held, sent, bad = "", False, False
        while not bad and not isinstance(piece := (yield Read()), Completion):
            held += piece
            ready = held if place(piece)[1] else re.match(r"(.*\. )?", held)[0]
            held = held[len(ready) :]
            bad = yield Work(lambda ready=ready: "BAD" in ready)
            if ready and not bad:
                sent = True
                yield ready
        if not bad:
            return Reply("", raw=piece.raw, skipped=skipped)
        if sent:
            break
    if stream:
        yield FALLBACK
    return Reply(FALLBACK, blocked=True)


def test_checked_text_keeps_its_deltas(api, client_with, upstream):
    words = ["safe ", "and ", "sound"]
    upstream.scripts = [api.script(words, True)]
    said = api.call(client_with(checked), True)
    assert (said.deltas, said.filtered, said.output_tokens) == (words, False, 3)


def test_a_sentence_that_ends_inside_a_delta_does_not_wait(api, client_with, upstream):
    events, seen = sse(*api.events(["One. Tw", "o."])), threading.Event()
    events.insert(api.opening + 1, seen)
    upstream.scripts = [Script(events)]

    heard = []
    with ThreadPoolExecutor(1) as pool:
        pool.submit(api.call, client_with(checked), True, heard=heard)
        until(lambda: heard)
        seen.set()
    assert heard == ["One. ", "Tw", "o."]


@pytest.mark.parametrize("rest", [["D"], ["D. ", "More. ", "And more"]], ids=["at-end", "midway"])
def test_a_blocked_stream_ends_with_the_fallback(api, client_with, upstream, rest):
    upstream.scripts = [api.script(["Fine. ", "You are BA", *rest], True)]
    said = api.call(client_with(checked), True)
    assert (said.text, said.filtered) == ("Fine. " + FALLBACK, True)
    assert "".join(said.deltas) == said.text


@pytest.mark.parametrize(("second", "filtered"), [("Fine. Yes", False), ("BAD too. ", True)])
def test_a_turn_may_ask_again_if_nothing_was_sent(
    api, stream, client_with, upstream, second, filtered
):
    upstream.scripts = [api.script(words, stream) for words in (["BAD. ", "x"], [second])]
    said = api.call(client_with(checked), stream)
    assert (said.text, said.filtered) == (FALLBACK if filtered else second, filtered)
    assert [api.system(seen.body) for seen in upstream.seen] == ["Be glad.", ""]


def test_a_verdict_after_the_last_text_still_marks_the_stream(api, client_with, upstream):
    def steps(request, stream):
        yield Open(request)
        while not isinstance(piece := (yield Read()), Completion):
            yield piece
        yield FALLBACK
        return Reply("", blocked=True)

    upstream.scripts = [api.script(["Hm. "], True)]
    said = api.call(client_with(steps), True)
    assert (said.text, said.filtered, said.output_tokens) == ("Hm. " + FALLBACK, True, 3)


def test_a_turn_may_add_a_tag_and_change_the_history(api, stream, client_with, upstream):
    def steps(request, stream):
        clean = [
            {**m, "content": m["content"].removeprefix("<tag> ")} for m in request.conversation
        ]
        request = replace(request, conversation=clean)
        if not stream:
            return Reply("<tag> " + (yield Ask(request)).text)
        yield Open(request)
        tag = "<tag> "
        while not isinstance(piece := (yield Read()), Completion):
            yield tag + piece
            tag = ""
        return Reply("")

    history = [{"role": "assistant", "content": "<tag> Hi"}, {"role": "user", "content": "Yes"}]
    key = "input" if "input" in api.request() else "messages"
    upstream.scripts = [api.script(["One ", "two"], stream)]
    assert api.call(client_with(steps), stream, **{key: history}).text == "<tag> One two"
    assert upstream.seen[0].body[key][0] == {"role": "assistant", "content": "Hi"}


def test_a_turn_may_choose_among_calls_and_count_them_all(api, stream, client_with, upstream):
    def steps(request, stream):
        best, other = (yield Ask(request)), (yield Ask(request))
        assert best.usage == Usage(5, 3)
        if stream:
            yield best.text
        return Reply(best.text, usage=best.usage + other.usage, raw=best.raw)

    upstream.scripts = [api.script(words, stream) for words in (["The ", "best"], ["Worse"])]
    said = api.call(client_with(steps), stream)
    assert (said.text, said.output_tokens) == ("The best", 6)


@pytest.mark.parametrize("api", [CHAT], ids=repr)
def test_only_the_replaced_choice_is_marked(api, client_with, upstream):
    def steps(request, stream):
        end = yield Ask(request)
        assert (end.text, end.alternatives) == ("Fine", ("BAD",))
        return Reply(end.text, alternatives=(FALLBACK,), blocked=True)

    reply = CHAT.whole("Fine")
    reply["choices"].append(
        CHAT.whole("BAD")["choices"][0] | {"index": 1, "logprobs": {"content": ["BAD"]}}
    )
    upstream.scripts = [whole(reply)]
    answer = client_with(steps).chat.completions.with_raw_response.create(**CHAT.request(), n=2)
    choices = [(c.message.content, c.finish_reason) for c in answer.parse().choices]
    assert choices == [("Fine", "stop"), (FALLBACK, "content_filter")]
    assert (answer.headers["x-steerer-blocked"], "BAD" in answer.http_response.text) == (
        "true",
        False,
    )
