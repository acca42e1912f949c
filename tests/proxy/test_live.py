"""What an operator sees: live figures, the holdout and the log. And tact over stored turns."""

import json
import threading

import pytest
from prometheus_client.parser import text_string_to_metric_families
from proxy.rig import CHAT, MESSAGES, RESPONSES, Script, command, sse, until, whole

from steerer import InputError
from steerer.judges.panel import Panel
from steerer.proxy import Proxy

GLAD = "Oh, that's wonderful, I'm so happy for you! When do you start?"
NEWS, GRIEF = "I got the job!", "My father died last night."
RESULT = {"type": "function_call_output", "call_id": "c", "output": "9:00"}


def counts(http, root, name):
    families = text_string_to_metric_families(http.get(root + "/metrics").text)
    samples = (
        s for family in families for s in family.samples if s.name == f"steerer_{name}_total"
    )
    return {tuple(value for _, value in sorted(s.labels.items())): s.value for s in samples}


def test_metrics_show_which_model_follows_the_prompt(http, start, upstream):
    root = start(judge_share=1)
    for model, reply in [("old", GLAD), ("new", "Noted."), ("my secret {x}", GLAD)]:
        upstream.scripts = [whole(CHAT.whole(reply))]
        http.post(root + "/v1/chat/completions", json=CHAT.request(NEWS) | {"model": model})
    until(lambda: len(counts(http, root, "judged")) == 3)
    assert counts(http, root, "landed") == {
        ("joy", "steered", "old"): 1,
        ("joy", "steered", "new"): 0,
        ("joy", "steered", "other"): 1,
    }


def test_nobody_waits_for_the_judge_and_its_work_is_dropped_first(http, start, monkeypatch):
    go = threading.Event()
    monkeypatch.setattr(Panel, "verdicts", lambda *_: go.wait(60) and [None])
    root = start(judge_share=1)
    answers = [http.post(root + "/v1/chat/completions", json=CHAT.request()) for _ in range(70)]
    until(lambda: counts(http, root, "judging_dropped") == {(): 6})
    go.set()
    assert {answer.status_code for answer in answers} == {200}


def test_the_holdout_keeps_whole_conversations_and_is_judged_too(http, start):
    def held(root, number, more=()):
        body = CHAT.request(f"I got job number {number}!")
        body["messages"] += more
        answer = http.post(root + "/v1/chat/completions", json=body)
        return answer.headers.get("x-steerer-skipped") == "holdout"

    root, later = (
        start(holdout=0.25, judge_share=1, backend=lambda text: GLAD),
        CHAT.request("And a desk.")["messages"],
    )
    first = [held(root, number) for number in range(60)]
    assert 7 < sum(first) < 25
    again, said = start(holdout=0.25), {"role": "assistant", "content": "Oh"}
    assert [held(again, number, [said, *later]) for number in range(60)] == first
    until(lambda: {labels[1] for labels in counts(http, root, "judged")} == {"holdout", "steered"})


@pytest.fixture
def respond(http, upstream, stream, request):
    """Calls Responses, and gives the reply's id and why it was not steered."""

    def respond(root, said, **more):
        own = {"id": f"resp_{request.node.name}_{len(upstream.seen)}"}
        events = RESPONSES.events(["Fine."])
        events[-1]["response"] |= own
        upstream.scripts = [
            Script(sse(*events)) if stream else whole(RESPONSES.whole("Fine.") | own)
        ]
        body = {"model": "m", "input": said, "stream": stream, **more}
        answer = http.post(root + "/v1/responses", json=body)
        return own["id"], answer.headers.get("x-steerer-skipped")

    return respond


@pytest.mark.parametrize("by", ["previous_response_id", "conversation"])
def test_tact_holds_where_the_upstream_keeps_the_turns(by, respond, proxy, request):
    link = {by: request.node.name} if by == "conversation" else {}
    note, reasons = [RESULT, {"role": "user", "content": "Go on."}], []
    forced = {"tool_choice": "required"}
    for said, more in [(GRIEF, forced), ([RESULT], {}), (note, {}), ("Thanks", {}), ("Hi", {})]:
        reply_id, reason = respond(proxy, said, **link, **more)
        link = link if by == "conversation" else {by: reply_id}
        reasons.append(reason)
    assert reasons == ["forced_tool_call", *["tact_death"] * 3, None]


def test_a_holdout_goes_on_by_the_id_of_a_response(respond, start):
    root = start(holdout=0.5)
    firsts = [respond(root, f"I got job number {number}!") for number in range(8)]
    assert {reason for _, reason in firsts} == {"holdout", None}
    for reply_id, reason in firsts:
        assert respond(root, "And a desk.", previous_response_id=reply_id)[1] == reason


def test_tact_holds_through_anthropics_tool_rounds(http, proxy):
    call = {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "f"}]}
    parts = [{"type": "tool_result", "tool_use_id": "c"}, {"type": "text", "text": "Go on."}]
    body = MESSAGES.request(GRIEF)
    body["messages"] += [call, {"role": "user", "content": parts}] * 2
    assert http.post(proxy + "/v1/messages", json=body).headers["x-steerer-skipped"] == "tact_death"


def test_workers_share_what_tact_saw_and_log_json_without_the_message(http, upstream, tmp_path):
    flags = ("--upstream", upstream.url, "--emotion", "joy", "--log-format", "json")
    with command(tmp_path, *flags, "--workers", "2") as (root, _, log):
        bodies = [{"input": GRIEF}, *[{"input": [RESULT], "previous_response_id": "resp_1"}] * 12]
        closing = {"connection": "close"}
        answers = [http.post(root + "/v1/responses", json=b, headers=closing) for b in bodies]
    lines = {line.get("request_id"): line for line in map(json.loads, log.read_text().splitlines())}
    for answer in answers:
        line = lines[answer.headers["x-steerer-request-id"]]
        said = [line[key] for key in ("status", "condition", "policy", "skipped")]
        assert said == [200, "joy", "general", "tact_death"]
    assert "father" not in log.read_text()


@pytest.mark.parametrize("name", ["holdout", "judge_share"])
def test_a_share_is_from_0_to_1(name, upstream):
    with pytest.raises(InputError, match=f"{name} must be a number from 0 to 1"):
        Proxy(upstream.url, **{name: 5})
