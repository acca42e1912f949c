"""However a reply is cut, the filters give the same text, and their edits account for it."""

from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steerer import Prompt, Steerer
from steerer.turn.drivers import run
from steerer.turn.filters.chain import FilterChain, Op, shown

PROMPT = Prompt(before="a b c d", after="x y", opening="Oh, a b")
DICTATED = Prompt(after='Say "a b c d, Oh"')
PARTS = ["a b c d", "a b", "a", " ", "\n\n", "\n", "x y", "c d", "Oh, ", "[joy] ", "{", ". ", "BAD"]
PARTS += ["<think>", "</think>", "<", '"', '"a b c d, Oh']
BOT = Steerer(
    str.upper, emotion="joy", tact=False, tag="[{condition}] ", safety=lambda t: "BAD" in t
)


def edits_of(pieces, prompt):
    request = replace(BOT.request("Hi"), prompt=prompt)
    chain = FilterChain(BOT.turn.filters(request))
    feeds = [chain.feed(piece, n == len(pieces)) for n, piece in enumerate(pieces, 1)]
    return [edit for steps in feeds for edit in run(steps, BOT.backend)]


@pytest.mark.parametrize("prompt", [PROMPT, DICTATED])
@settings(max_examples=500)
@given(st.lists(st.sampled_from(PARTS)).map("".join), st.lists(st.integers(0, 60)))
def test_a_stream_is_filtered_as_the_whole_reply_is(prompt, text, cuts):
    edits = edits_of([text[a:b] for a, b in pairwise([0, *sorted(cuts), len(text) + 60])], prompt)
    assert "".join(edit.text for edit in edits if edit.op in (Op.KEEP, Op.PASS, Op.DROP)) == text
    if "BAD" in text:
        assert "BAD" not in shown(edits)
        assert [edit.op for edit in edits].count(Op.FALLBACK) == 1 or "<think>" in text
    else:
        assert shown(edits) == shown(edits_of([text], prompt))
        assert "[joy] " in shown(edits) or not prompt.opening  # empty, or JSON
