"""One definition gives a setting its keyword, flag, variable and key."""

from pathlib import Path

import pytest

from steerer import InputError, Steerer
from steerer.cli import main, steerer
from steerer.config import Command, flag, flags_of, from_environment, listed
from steerer.settings import SETTINGS, Settings

pytestmark = pytest.mark.usefixtures("in_tmp")

TEXTS = {bool: ("true", True), int: ("2", 2), float: ("0.5", 0.5), dict: ("a=1", {"a": 1})}


def given(*args):
    own = flag("port", "", int), flag("hosts", "", listed), flag("out", multiple=True)
    command = Command("serve", lambda **given: given, *own, *flags_of(Settings))
    return command.main(args, standalone_mode=False)


@pytest.mark.parametrize("name", SETTINGS)
def test_a_setting_has_one_name_everywhere(name, monkeypatch):
    takes, dashed = SETTINGS[name].metadata["takes"], "--" + name.replace("_", "-")
    text, value = TEXTS.get(takes, ("two words", "two words"))
    in_toml = {dict: "{a = 1}"}.get(takes, text if takes in TEXTS else f'"{text}"')
    Path("s.toml").write_text(f"{name} = {in_toml}")
    assert (
        given(dashed, *[text] * (takes is not bool)) == given("--config", "s.toml") == {name: value}
    )
    monkeypatch.setenv(f"STEERER_{name.upper()}", text)
    assert given() == from_environment() == {name: value}
    assert f"| `{name}` |" in (Path(__file__).parents[1] / "docs/settings.md").read_text()


@pytest.mark.parametrize("name", ["chat", "serve", "eval", "evolve", "train"])
def test_every_command_takes_every_setting(name):
    assert SETTINGS.keys() <= {parameter.name for parameter in steerer.commands[name].params}


def test_a_flag_wins_over_a_variable_and_that_over_the_file(monkeypatch):
    Path("s.toml").write_text(
        'emotion = "joy"\ntopic = "art"\ntact = true\nmax-tokens = 9\noptions = {a = 1, b = 1}\n'
        '[serve]\nport = 1\nhosts = ["a", "b"]\nout = "x"\n[eval]\ncount = 3\n',
        encoding="utf-8-sig",
    )
    monkeypatch.setenv("STEERER_CONFIG", "s.toml")
    monkeypatch.setenv("STEERER_EMOTION", "fear")
    monkeypatch.setenv("STEERER_TOPIC", "food")
    assert given("--topic", "cars", "--no-tact", "--option", "b=2", "--temperature", "0") == {
        "emotion": "fear",
        "topic": "cars",
        "tact": False,
        "max_tokens": 9,
        "temperature": 0,
        "options": {"a": 1, "b": 2},
        "port": 1,
        "hosts": ["a", "b"],
        "out": ("x",),
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("safty = true", "safty is no setting of chat"),
        ("[server]\nport = 1", "server is no setting"),
        ("emotion = ", "cannot read s.toml"),
        ("emotion = 3", "must be a string"),
        ('tact = "no"', "tact is True, False"),
        ('attempts = "many"', "whole number"),
        ("safety = 0", "safety is True"),
    ],
)
def test_a_wrong_file_is_refused_in_one_line(text, cause, capsys):
    Path("s.toml").write_text(text)
    assert main(["chat", "Hi", "--backend", "py:scripted:dull", "--config", "s.toml"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_the_file_takes_what_a_keyword_takes(capsys):
    Path("s.toml").write_text(
        'backend = "py:scripted:dull"\nemotion = "joy"\ntag = "({condition}) "'
    )
    assert main(["chat", "Hi", "--config", "s.toml"]) == 0
    assert capsys.readouterr().out == "(joy) Hm.\n"


def test_a_wrong_setting_is_refused_before_a_model_is_loaded():
    with pytest.raises(InputError, match="prefill is one of"):
        Steerer("hf:no/such", prefill=True)
