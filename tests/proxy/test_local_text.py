"""The text of a served local model, which is decoded piece by piece."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models

from steerer import Request
from steerer.adapters.local.job import Call, Job

# As SentencePiece has it: a text's first space is dropped, and a rare character comes in bytes.
VOCABULARY = ["▁", "▁▁", "▁a", "b", "\n", "<0xC3>", "<0xBC>"]
PIECES = [[0], [1], [2], [3], [4], [5, 6]]


@pytest.fixture(scope="module")
def run():
    """Feeds tokens to a job. Gives its pieces, its text, and how many tokens were decoded."""
    tokenizer = Tokenizer(models.BPE({word: n for n, word in enumerate(VOCABULARY)}, []))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])

    def run(tokens):
        pieces, counts = [], []

        def decode(ids, **_):
            counts.append(len(ids))
            return tokenizer.decode(ids)

        form = SimpleNamespace(fit=lambda *_: [], tokenizer=SimpleNamespace(decode=decode))
        model = SimpleNamespace(format=form, context=10**4, encoder_decoder=False, end_tokens=())
        job = Job(model, Call(Request([], options={"max_tokens": 5000})))
        job.listener = pieces.append
        for token in tokens:
            job.add(token)
        return pieces, job.completion().text, sum(counts)

    return run


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES)))
def test_the_pieces_join_to_the_whole_text(run, chosen):
    pieces, text, _ = run([token for piece in chosen for token in piece])
    assert "".join(pieces) == text


def test_decoding_grows_with_the_length_and_no_faster(run):
    pieces, _, decoded = run([2, 3] * 500)
    assert len(pieces) == 1000
    assert decoded < 5 * 1000
