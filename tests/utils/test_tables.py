import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steerer import InputError
from steerer.evaluation.samples import bundled_samples, read_samples
from steerer.judges.labelled import read_labelled

ROWS = [("Hello, you", ()), ("Where is Lima?", ("Peru", "in Peru"))]
CELL = st.text('ab ,;|"é\n', min_size=1).map(str.strip).filter(bool)


def read(tmp_path, name, text):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return [(sample.text, sample.expected) for sample in read_samples(tmp_path / name)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'text,expected\n"Hello, you",\nWhere is Lima?,Peru|in Peru\n'),
        (
            "a.CSV",
            "\ufeffMessage ; Expected\r\n\r\nHello, you;\r\n;\r\nWhere is Lima?;Peru | in Peru",
        ),
        (
            "a.csv",
            'Messages,,\nMay,,\nid,TEXT,expected\n1,"Hello, you"\n2,Where is Lima?,Peru|in Peru',
        ),
        ("a.tsv", "question\tanswers\nHello, you\t\nWhere is Lima?\tPeru|in Peru\n"),
        ("a.jsonl", '"Hello, you"\n\n{"Text": "Where is Lima?", "expected": ["Peru", "in Peru"]}'),
        ("a.json", '["Hello, you", {"prompt": "Where is Lima?", "expected": "Peru|in Peru"}]'),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text):
    assert read(tmp_path, name, text) == ROWS


@given(st.lists(CELL, min_size=1, unique=True), st.sampled_from(",;\t"), st.sampled_from([0, 1]))
def test_whatever_a_spreadsheet_writes_is_read_back(tmp_path_factory, texts, separator, quoting):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [("text", "label"), *((text, "A") for text in texts)]
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(rows)
    assert [example.text for example in read_labelled(path)] == texts


@pytest.mark.parametrize("texts", [['"Hi" she said', "b"], ['"open', "b", 'close"']])
def test_quotation_marks_in_an_unquoted_tsv_are_text(tmp_path, texts):
    table = "id\ttext\n" + "".join(f"1\t{text}\n" for text in texts)
    assert [text for text, _ in read(tmp_path, "a.tsv", table)] == texts


def test_a_chat_log_is_cut_after_its_last_user_turn(tmp_path):
    log = [{"role": r, "content": r} for r in ("system", "user", "assistant", "user", "assistant")]
    (tmp_path / "log.jsonl").write_text(json.dumps({"messages": log}) + "\n" + json.dumps(log[:2]))
    assert [s.messages for s in read_samples(tmp_path / "log.jsonl")] == [log[:4], log[:2]]


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("a.csv", "one,two\n1,2", "needs a header row with one of"),
        ("a.csv", "text\nHello, you", "line 2 has more cells"),
        ("a.csv", 'text\nfine\n"open\nmore', 'line 3: a " is not closed'),
        ("a.csv", "text,Text\na,b", "more than one column"),
        ("a.jsonl", '"a"\n{"text": }', "line 2"),
        ("a.jsonl", '"a"\n\n{"other": 1}', "line 3 has none of"),
        ("a.txt", "café".encode("cp1252"), "save it as UTF-8"),
        ("a.txt", "\n \n", "no messages"),
    ],
)
def test_unclear_files_say_why(tmp_path, name, text, says):
    with pytest.raises(InputError, match=says):
        read(tmp_path, name, text)


def test_labels_in_any_case_and_number(tmp_path):
    (path := tmp_path / "a.csv").write_text('Text,Labels\na,"Joy, love"\nb, FEAR\n')
    assert [e.labels for e in read_labelled(path)] == [{"joy", "love"}, {"fear"}]
    assert [e.labels for e in read_labelled(path, only=["Joy"])] == [{"joy"}]


def test_the_bundled_search_and_report_sets_share_nothing():
    search, report = ({s.text for s in bundled_samples(half)} for half in ("search", "report"))
    assert min(len(search), len(report)) >= 150
    assert not search & report
