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


TALK = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi, where is it?"}]
SHARED = [{"from": "system", "value": "Be brief."}, {"from": "human", "value": "Hi, where is it?"}]


def in_a_cell(value):
    return '"' + json.dumps(value).replace('"', '""') + '"'


@pytest.mark.parametrize(
    ("name", "text", "messages"),
    [
        ("a.csv", 'type,text\nquestion,"Hi, where is it?"\n', TALK[1:]),
        ("a.txt", "text\texpected\nHi, where is it?\there\n", TALK[1:]),
        ("a.txt", "Text;Expected\nHi, where is it?;here\n", TALK[1:]),
        ("a.csv", f"id,input\n1,{in_a_cell(TALK)}\n", TALK),
        ("a.csv", f"id,inputs\n1,{in_a_cell({'messages': TALK})}\n", TALK),
        ("a.csv", f"text\n{in_a_cell({'a': 1})}\n", [{"role": "user", "content": '{"a": 1}'}]),
        (
            "a.json",
            json.dumps([{"conversations": [*SHARED, {"from": "gpt", "value": "Here"}]}]),
            TALK,
        ),
        ("a.jsonl", json.dumps({"custom_id": "1", "body": {"messages": TALK}}), TALK),
        ("a.jsonl", json.dumps({"inputs": {"messages": TALK}}), TALK),
    ],
)
def test_exports_give_their_conversation(tmp_path, name, text, messages):
    (tmp_path / name).write_text(text)
    assert [sample.messages for sample in read_samples(tmp_path / name)] == [messages]


def test_a_row_with_no_user_turn_is_skipped_and_counted(tmp_path, caplog):
    rows = [{"messages": TALK[:1]}, {"messages": TALK}, {"conversations": []}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert len(read_samples(tmp_path / "a.jsonl")) == 1
    assert "Skipped 2 of 3 rows" in caplog.text


def test_a_spreadsheets_text_with_no_header_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs a header row"):
        read(tmp_path, "a.txt", "Where is Lima?\tPeru\nWhere is Rome?\tItaly\n")
