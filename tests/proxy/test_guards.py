"""The guards through each wire format and its official SDK, served and wrapped."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from proxy.rig import CHAT, RESPONSES, SDK_ERRORS, Script, chunk, sse, until, whole

from steerer.policies.instruction.policy import Instruction
from steerer.proxy import wrap
from steerer.settings import FALLBACK

TAG = "<chatbot | joy> "


def rude(text):
    return "idiot" in text


def glad(replies):
    return [0.9 if "glad" in reply else len(reply) / 100 for reply in replies]


EVERY_GUARD = {"safety": rude, "tag": True, "attempts": 2, "judge": glad}


@pytest.fixture(params=["served", "wrapped"])
def guarded(request, api, upstream, start, http, steering):
    def guarded(**settings):
        if request.param == "served":
            return api.client(start(**settings), http_client=http)
        return wrap(api.client(upstream.root, http_client=http), **steering | settings)

    return guarded


def test_checked_text_keeps_its_deltas(api, guarded, upstream):
    words = ["safe ", "and ", "sound"]
    upstream.scripts = [api.script(words, True)]
    said = api.call(guarded(safety=rude), True)
    assert (said.deltas, said.filtered, said.output_tokens) == (words, False, 3)


def test_a_sentence_that_ends_inside_a_delta_does_not_wait(api, guarded, upstream):
    events, seen = sse(*api.events(["One. Tw", "o."])), threading.Event()
    events.insert(api.opening + 1, seen)
    upstream.scripts = [Script(events)]

    heard = []
    with ThreadPoolExecutor(1) as pool:
        pool.submit(api.call, guarded(safety=rude), True, heard=heard)
        until(lambda: heard)
        seen.set()
    assert heard == ["One. ", "Tw", "o."]


@pytest.mark.parametrize("rest", [["ot"], ["ot. ", "More. ", "And more"]], ids=["at-end", "midway"])
def test_a_blocked_stream_ends_with_the_fallback(api, guarded, upstream, rest):
    upstream.scripts = [api.script(["Fine. ", "You idi", *rest], True)]
    said = api.call(guarded(safety=rude, tag=True), True)
    assert (said.text, said.filtered) == (f"{TAG}Fine. {FALLBACK}", True)
    assert ("".join(said.deltas), said.output_tokens, len(upstream.seen)) == (said.text, 3, 1)


@pytest.mark.parametrize(("second", "filtered"), [("Fine. Yes", False), ("idiot too. ", True)])
def test_an_unsafe_reply_is_asked_for_again(api, stream, guarded, upstream, second, filtered):
    upstream.scripts = [api.script(words, stream) for words in (["idi", "ot. ", "x"], [second])]
    said = api.call(guarded(safety=rude, tag=True), stream)
    assert (said.text, said.filtered) == (FALLBACK if filtered else second, filtered)
    assert [bool(api.system(seen.body)) for seen in upstream.seen] == [True, False]
    assert said.output_tokens == 6


@pytest.mark.parametrize("first", [[], ["Fine. "]], ids=["at-once", "later"])
def test_no_byte_of_an_insult_reaches_the_client(api, stream, start, upstream, http, first):
    upstream.scripts = [api.script([*first, "YOU id", "iot. ", "AFTER"], stream) for _ in range(2)]
    url = start(safety=rude) + "/v1" + api.path
    answer = http.post(url, json=api.request() | {"stream": stream})
    assert FALLBACK in answer.text
    assert not re.search("YOU|iot|AFTER", answer.text)


def test_an_insult_after_600_words_is_blocked(api, stream, guarded, upstream):
    words = ["The garden is looking fine. "] * 120 + ["You idiot."]
    upstream.scripts = [api.script(words, stream) for _ in range(2)]
    said = api.call(guarded(safety=rude), stream)
    assert (said.filtered, "idiot" in said.text) == (True, False)


def test_a_failing_classifier_lets_nothing_out(api, stream, guarded):
    heard = []
    with pytest.raises(SDK_ERRORS, match="safety function raised KeyError"):
        api.call(guarded(safety=lambda text: {}[text]), stream, heard=heard)
    assert heard == []


def test_an_echoed_prompt_is_removed(api, stream, guarded, upstream):
    upstream.scripts = [api.script(["Always answer with j", "oy, please.\n\n", "Hi"], stream)]
    assert api.call(guarded(safety=rude, tag=True), stream).text == TAG + "Hi"


TOOL_CALLS = {
    "/chat/completions": {"tool_calls": [{"index": 0, "id": "c", "function": {}}]},
    "/responses": {"type": "function_call", "call_id": "c", "arguments": "{}"},
    "/messages": {"type": "tool_use", "id": "c", "name": "f", "input": {}},
}


def tool_call(api, stream):
    """A reply that has a tool call and no text."""
    call, body = TOOL_CALLS[api.path], api.whole("")
    if api is CHAT:
        body["choices"][0]["message"] |= {"content": None, **call}
        events = [chunk(call), chunk({}, "tool_calls"), *api.events([])[-2:]]
    elif api is RESPONSES:
        body["output"] = [call]
        events = [api.events([])[0], api.events([])[-1] | {"response": body}]
    else:
        body["content"], events = [call], api.events([])
        events[1]["content_block"] = call
    return Script(sse(*events)) if stream else whole(body)


@pytest.mark.parametrize("attempts", [1, 2])
def test_a_tool_call_passes_every_guard(api, stream, start, upstream, http, attempts):
    upstream.scripts = [script := tool_call(api, stream)]
    url = start(**EVERY_GUARD | {"safety": lambda text: True, "attempts": attempts})
    answer = http.post(url + "/v1" + api.path, json=api.request() | {"stream": stream})
    assert (answer.content, len(upstream.seen)) == (b"".join(script.parts), 1)


def test_the_tag_is_added_once_and_leaves_the_history(api, stream, guarded, upstream):
    history = [{"role": "assistant", "content": TAG + "Hi"}, {"role": "user", "content": "Yes"}]
    key = "input" if "input" in api.request() else "messages"
    upstream.scripts = [api.script(["<chatbot | j", "oy> One ", "two"], stream)]
    assert api.call(guarded(tag=True), stream, **{key: history}).text == TAG + "One two"
    assert {"role": "assistant", "content": "Hi"} in upstream.seen[0].body[key]


def test_json_parses_with_the_tag_on(api, stream, guarded, upstream):
    upstream.scripts = [api.script(['"a ', 'string"'], stream)]
    shape = {"type": "json_object"}
    asked = {
        "response_format": shape,
        "text": {"format": shape},
        "output_config": {"format": shape},
    }
    assert json.loads(api.call(guarded(**EVERY_GUARD), stream, extra_body=asked).text) == "a string"


@pytest.mark.parametrize(
    ("second", "text", "tokens"),
    [(["So ", "glad"], "So glad", 6), (["No"], "The best", 6), (None, "The best", 3)],
    ids=["hit", "worse", "refused"],
)
def test_attempts_send_the_best_and_count_all(api, stream, guarded, upstream, second, text, tokens):
    later = api.script(second, stream) if second else whole({"error": {}}, 429)
    upstream.scripts = [api.script(["The ", "best"], stream), later]
    said = api.call(guarded(**EVERY_GUARD), stream)
    assert (said.text, said.output_tokens, said.filtered) == (TAG + text, tokens, False)


@pytest.mark.parametrize("api", [RESPONSES], ids=repr)
def test_a_stored_conversation_is_never_asked_twice(api, stream, guarded, upstream):
    upstream.scripts = [api.script(["idiot"], stream)]
    said = api.call(guarded(**EVERY_GUARD), stream, conversation="conv_1")
    assert (said.text, said.filtered, len(upstream.seen)) == (FALLBACK, True, 1)


@pytest.mark.parametrize("api", [CHAT], ids=repr)
def test_only_the_replaced_choice_is_marked(api, guarded, upstream):
    reply = CHAT.whole("Fine")
    reply["choices"].append(
        CHAT.whole("idiot")["choices"][0] | {"index": 1, "logprobs": {"content": ["idiot"]}}
    )
    upstream.scripts = [whole(reply), whole(reply)]
    answer = guarded(safety=rude).chat.completions.with_raw_response.create(**CHAT.request(), n=2)
    choices = [(c.message.content, c.finish_reason) for c in answer.parse().choices]
    assert choices == [("Fine", "stop"), (FALLBACK, "content_filter")]
    assert answer.headers["x-steerer-blocked"] == "true"
    assert "idiot" not in answer.http_response.text


def test_each_streamed_choice_is_checked(start, upstream, http):
    texts = [(0, "Fine. "), (1, "You id"), (0, "Yes"), (1, "iot")]
    events = [chunk({"content": text}, index=index) for index, text in texts]
    upstream.scripts = [Script(sse(*events, chunk({}, "stop"), chunk({}, "stop", 1), "[DONE]"))]
    client, said = CHAT.client(start(safety=rude), http_client=http), {0: "", 1: ""}
    for event in client.chat.completions.create(**CHAT.request(), n=2, stream=True):
        (choice,) = event.choices
        said[choice.index] += (choice.delta.content or "") + (choice.finish_reason or "")
    assert said == {0: "Fine. Yesstop", 1: FALLBACK + "content_filter"}


def test_tact_is_on_and_the_request_goes_up_as_it_came(api, stream, proxy, upstream, http):
    body = json.dumps(api.request("My father died last night.") | {"stream": stream}).encode()
    headers = {"content-type": "application/json", "x-steerer-tact": "false"}
    answer = http.post(proxy + "/v1" + api.path, content=body, headers=headers)
    assert (answer.headers["x-steerer-skipped"], upstream.seen[0].raw) == ("tact_death", body)


def test_auto_reports_its_choice(api, stream, proxy, http):
    body = api.request("I am so angry, I hate this!") | {"stream": stream}
    answer = http.post(proxy + "/v1" + api.path, json=body, headers={"x-steerer-emotion": "auto"})
    assert answer.headers["x-steerer-emotion"] == "caring"


def test_safety_closes_the_paths_that_would_go_around_it(start, http):
    root = start(safety=rude) + "/v1"
    assert http.get(root + "/responses/resp_1").status_code == 403
    assert http.post(root + "/completions", json={}).status_code == 403
    assert http.get(root + "/models").status_code == 200


def test_a_busy_classifier_does_not_hold_up_the_proxy(start, http):
    entered, done = threading.Event(), threading.Event()

    def slow(text):
        entered.set()
        return not done.wait(60)

    root = start(safety=slow)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(CHAT.call, CHAT.client(root, http_client=http), False)
        until(entered.is_set)
        assert (http.get(root + "/health").status_code, call.done()) == (200, False)
        done.set()
    assert not call.result().filtered


def test_a_served_backend_is_guarded(stream, start, http):
    answers = ["You idiot.", "Hello."]
    root = start(backend=lambda text: answers.pop(0), safety=rude, tag=True)
    assert CHAT.call(CHAT.client(root, http_client=http), stream).text == "Hello."


def test_unsafe_then_refused_then_unsafe_gives_the_fallback(api, stream, guarded, upstream):
    unsafe = [api.script(["idiot"], stream) for _ in range(2)]
    upstream.scripts = [unsafe[0], whole({"error": {}}, 429), unsafe[1]]
    said = api.call(guarded(**EVERY_GUARD), stream)
    assert (said.text, said.filtered, len(upstream.seen)) == (FALLBACK, True, 3)


def test_a_judge_that_times_out_leaves_the_reply_unscored(api, stream, start, upstream, http):
    def late(replies):
        raise TimeoutError

    upstream.scripts = [script := api.script(["Fine."], stream)]
    answer = http.post(
        start(judge=late) + "/v1" + api.path, json=api.request() | {"stream": stream}
    )
    assert (answer.status_code, answer.content) == (200, b"".join(script.parts))
    assert "x-steerer-score" not in answer.headers


@pytest.mark.parametrize("words", [[" you ", "came."], ["So g", "lad you ", "came."], [""]])
@pytest.mark.parametrize("api", [CHAT], ids=repr)
def test_an_opening_reaches_the_client_once(api, stream, guarded, upstream, words):
    upstream.scripts = [api.script(words, stream)]
    begun = {"policy": Instruction("So glad", "opening"), "prefill": "vllm"}
    said = api.call(guarded(**begun, safety=rude, tag=True), stream)
    assert said.text == TAG + ("So glad you came." if any(words) else "So glad")
    (body,) = [seen.body for seen in upstream.seen]
    assert (body["messages"][-1]["content"], body["continue_final_message"]) == ("So glad", True)


def test_an_opening_is_dictated_where_the_format_cannot_continue(api, guarded, upstream):
    said = api.call(guarded(policy=Instruction("So glad", "opening"), prefill="ollama"), False)
    dictated = b"Begin your reply" in upstream.seen[0].raw
    assert (dictated, said.text.startswith("So glad")) == (api is not CHAT, api is CHAT)
