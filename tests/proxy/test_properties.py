"""Whatever the cuts and shapes, what we parse and rewrite stays right."""

import json
from contextlib import suppress
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st
from proxy.rig import APIS, sse

from steerer import Prompt
from steerer.policies import Instruction
from steerer.proxy.answer import Head
from steerer.proxy.exchange import Exchange
from steerer.proxy.planner import Planner
from steerer.settings import Settings
from steerer.turn.drivers import drive
from steerer.turn.filters.chain import shown
from steerer.turn.filters.echo import EchoFilter
from steerer.wire.codec import dump, read_body
from steerer.wire.errors import Refusal
from steerer.wire.formats import WIRES

PROMPT = "Be of good cheer"
PLANNER = Planner(Settings(emotion="joy", policy=Instruction(PROMPT)), remote=True)
quick = settings(max_examples=120, derandomize=True, deadline=None, database=None)

fragments = st.sampled_from(
    ["Be ", "of ", "good", " cheer", PROMPT, "\n", "é", "🙂", "\u2028", "\r", "x"]
)
deltas = st.lists(st.lists(fragments, min_size=1, max_size=3).map("".join), min_size=1, max_size=8)
leaves = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=4)
)
values = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3)
    ),
    max_leaves=5,
)


def relay(api, body, chunks):
    """What the client receives when the upstream's bytes come as `chunks`."""
    wire = WIRES[api.path](json.dumps(body).encode())

    def fetch(request):
        assert isinstance(json.loads(wire.encode(request)), dict)
        yield Head(200, [])
        yield from chunks

    items = drive(Exchange(wire, fetch).steps(*PLANNER.plan(wire, {})), PLANNER.backend)
    return b"".join(item for item in items if isinstance(item, bytes))


def texts(raw):
    for line in raw.splitlines():
        if line.startswith(b"data: {"):
            event = json.loads(line[6:])
            delta = (event.get("choices") or [event])[0].get("delta", "")
            yield delta if isinstance(delta, str) else delta.get("content") or delta.get("text", "")


@quick
@given(st.sampled_from(APIS), deltas, st.sampled_from(["\n", "\r\n", "\r"]), st.data())
def test_a_stream_cut_at_any_bytes_gives_the_same_text(api, words, line_end, data):
    raw = b"".join(sse(*api.events(words), end=line_end))
    cuts = sorted(data.draw(st.sets(st.integers(0, len(raw)), max_size=30)))
    request, text = api.request() | {"stream": True}, "".join(words)
    for bounds in ([0, *cuts, len(raw)], range(len(raw) + 1)):
        out = relay(api, request, [raw[a:b] for a, b in pairwise(bounds)])
        assert "".join(texts(out)) == shown(EchoFilter(Prompt(PROMPT)).feed(text, final=True))
        if "Be" not in text and "\n" not in text:
            assert out.rstrip() == raw.rstrip()


def spoiled(value, data):
    """A copy of `value` with one part, at any depth, replaced by any value."""
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 4)):
        key = data.draw(
            st.sampled_from(list(value if isinstance(value, dict) else range(len(value))))
        )
        value = value.copy()
        value[key] = spoiled(value[key], data)
        return value
    return data.draw(values)


@quick
@given(st.sampled_from(APIS), st.data())
def test_no_shape_of_request_is_an_internal_error(api, data):
    parts = [{"type": "tool_result", "content": "x"}, {"type": "text", "text": "Hi"}]
    body = api.request(parts, "Be brief.") | {"tool_choice": {"type": "auto"}, "user": "u"}
    reply = json.dumps(api.whole("Yes")).encode()
    body = spoiled(body, data)
    if isinstance(body, dict):
        assert json.loads(relay(api, body, [reply]))["usage"] == api.whole("Yes")["usage"]


@quick
@given(st.sampled_from(APIS), st.booleans(), st.data())
def test_no_shape_of_reply_is_an_internal_error(api, stream, data):
    words = ["Yes. Be of", " good cheer"]
    if stream:
        events = api.events(words)
        at = data.draw(st.integers(0, len(events) - 1))
        events[at] = spoiled(events[at], data)
        chunks = [
            f"data: {json.dumps(event)}\n\n".replace('"[DONE]"', "[DONE]").encode()
            for event in events
        ]
    else:
        chunks = [json.dumps(spoiled(api.whole("".join(words)), data)).encode()]
    with suppress(Refusal):
        assert relay(api, api.request() | {"stream": stream}, chunks)


@quick
@given(
    st.dictionaries(
        st.text(), values | st.text(st.characters(categories=["Cs", "L"]), max_size=1), max_size=3
    )
)
def test_json_survives_a_round_trip(body):
    assert json.loads(dump(read_body(json.dumps(body).encode()))) == body
