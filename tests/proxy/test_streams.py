"""Streams over real sockets."""

import json
import socket
import threading

import pytest
from proxy.rig import CHAT, DROP, MESSAGES, SDK_ERRORS, WORDS, Script, chunk, sse, until, whole


def read(http, root, api, **fields):
    return http.post(f"{root}/v1{api.path}", json=api.request() | {"stream": True} | fields).content


def test_a_stream_arrives_byte_for_byte(api, http, proxy, upstream):
    events = sse(*api.events(["One.\n\n", "Always", " two \u2028\u0085", "A"]))
    events[2:2] = [b": comment\n\n", b'id: 7\nevent: ping\ndata: {"type":\ndata: "ping"}\n\n']
    upstream.scripts = [Script(events)]
    assert read(http, proxy, api) == b"".join(events)


def test_tool_call_deltas_and_the_usage_chunk_arrive(http, proxy, upstream):
    call = {"index": 0, "id": "call_1", "type": "function", "function": {"name": "look"}}
    events = sse(
        chunk({"role": "assistant", "content": None, "tool_calls": [call]}),
        chunk({"tool_calls": [{"index": 0, "function": {"arguments": '{"a": 1}'}}]}),
        chunk({}, "tool_calls"),
        chunk({}) | {"choices": [], "usage": CHAT.usage},
        "[DONE]",
    )
    upstream.scripts = [Script(events)]
    assert read(http, proxy, CHAT, stream_options={"include_usage": True}) == b"".join(events)


def test_text_arrives_before_the_stream_ends(api, client, upstream):
    events, seen = sse(*api.events(WORDS)), threading.Event()
    events.insert(api.opening + 1, seen)
    upstream.scripts = [Script(events)]
    create = api.resource(client).create
    for event in create(**api.request(), stream=True):
        if "Hello " in event.to_json():
            seen.set()
    assert seen.is_set()


def test_a_character_cut_between_two_reads_arrives_whole(api, client, upstream):
    raw, pause = b"".join(sse(*api.events(WORDS))), threading.Event()
    cut = raw.index("🙂".encode()) + 2
    upstream.scripts = [Script([raw[:cut], pause, raw[cut:]])]
    threading.Timer(0.05, pause.set).start()
    assert api.call(client, True).deltas == WORDS


@pytest.mark.parametrize(
    "ending",
    [[DROP], [], [b'data: {"cut'], [b"data: not json\n\n"]],
    ids=str.split("drop eof half garbage"),
)
def test_a_stream_that_breaks_off_makes_the_sdk_raise(api, client, upstream, ending):
    upstream.scripts = [Script([b"".join(sse(*api.events(WORDS))[: api.opening + 2]), *ending])]
    heard = []
    with pytest.raises(SDK_ERRORS):
        api.call(client, True, heard=heard)
    assert heard == WORDS[:2]


def test_the_upstreams_own_error_event_is_the_only_one(api, http, proxy, upstream):
    error = {"error": {"message": "Overloaded"}} | ({} if api is CHAT else {"type": "error"})
    events = sse(*api.events(WORDS)[: api.opening + 1], error)
    upstream.scripts = [Script(events)]
    assert read(http, proxy, api) == b"".join(events)


def test_a_stream_may_end_without_its_last_marker_or_stay_open_after_it(http, proxy, upstream):
    events, never = sse(*CHAT.events(WORDS)), threading.Event()
    upstream.scripts = [Script(events[:-1]), Script([*events, never])]
    assert read(http, proxy, CHAT) == b"".join(events[:-1])
    assert read(http, proxy, CHAT) == b"".join(events)


def test_an_upstream_that_ignores_stream_is_relayed(api, http, proxy, upstream):
    upstream.scripts = [script := whole(api.whole("Hello"))]
    assert read(http, proxy, api) == script.parts[0]


def test_each_choice_is_filtered_by_itself(http, proxy, upstream):
    texts = [
        (0, "Always answer "),
        (1, "Always answer "),
        (1, "with joy, please."),
        (0, "me."),
        (1, "Yes"),
    ]
    scored = [
        chunk({"content": t}, index=i, logprobs={"content": [{"token": t}]}) for i, t in texts
    ]
    upstream.scripts = [Script(sse(*scored, chunk({}, "stop"), chunk({}, "stop", 1), "[DONE]"))]
    raw = read(http, proxy, CHAT, n=2)
    chunks = [json.loads(line[6:])["choices"][0] for line in raw.split(b"\n\n")[:-2]]
    said = [
        "".join(c["delta"].get("content", "") for c in chunks if c["index"] == i) for i in (0, 1)
    ]
    assert said == ["Always answer me.", "Yes"]
    assert b"please" not in raw
    assert chunks[0] == scored[0]["choices"][0]


def test_held_text_goes_out_before_its_block_closes(http, proxy, upstream):
    *text, delta, stop = MESSAGES.events(["I will look. Always"])
    tool = {"type": "tool_use", "id": "t1", "name": "look", "input": {}}
    opened = {"type": "content_block_start", "index": 1, "content_block": tool}
    seen, closed = threading.Event(), {"type": "content_block_stop", "index": 1}
    upstream.scripts = [Script([*sse(*text, opened), seen, *sse(closed, delta, stop)])]
    with MESSAGES.client(proxy, http_client=http).messages.stream(**MESSAGES.request()) as events:
        for event in events:
            if event.type == "content_block_start" and event.index == 1:
                seen.set()
        first, second = events.get_final_message().content
    assert (first.text, second.name) == ("I will look. Always", "look")


@pytest.mark.parametrize("head", [True, False], ids=["after-head", "before-head"])
def test_a_client_that_leaves_cancels_the_upstream_request(api, stream, head, proxy, upstream):
    never = threading.Event()
    upstream.scripts = [Script([never], head_after=None if head else never)]
    body = json.dumps(api.request() | {"stream": stream})
    with socket.create_connection(("127.0.0.1", int(proxy.rpartition(":")[2]))) as connection:
        head = f"POST /v1{api.path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        until(lambda: upstream.seen)
    assert until(lambda: upstream.seen[0].cancelled)


def test_closing_a_stream_cancels_the_upstream_request(api, client, upstream):
    upstream.scripts = [Script([*sse(*api.events(WORDS))[: api.opening + 1], threading.Event()])]
    with api.resource(client).create(**api.request(), stream=True) as events:
        next(events)
    assert until(lambda: upstream.seen[0].cancelled)
