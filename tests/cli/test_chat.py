import io
import json
import os
import subprocess
import sys

import pytest
from mock_api import closed_port
from scripted import SMALL

from steerer.cli import main

BOT = ["chat", "--backend", "openai:any"]


def steerer(*args, code="", **environment):
    program = f"import sys\n{code}\nfrom steerer.cli import main\nsys.exit(main())"
    command = [sys.executable, "-c", program, *args]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_one_shot_with_settings_from_flags_and_variables(api, capsys, monkeypatch):
    monkeypatch.setenv("STEERER_EMOTION", "sad")
    monkeypatch.setenv("STEERER_MAX_TOKENS", "5")
    monkeypatch.setenv("STEERER_TOP_P", "0.1")
    assert main([*BOT, "Hi", "--system", "Mine.", "--top-p", "0.5", "--option", "seed=3"]) == 0
    assert capsys.readouterr().out == "What a joy, I am so happy for you!\n"
    (body,) = api.bodies
    assert (body["max_tokens"], body["top_p"], body["seed"]) == (5, 0.5, 3)
    assert body["messages"][0]["content"].startswith("Mine.")
    assert "sad" in repr(body["messages"])


def test_piped_json(api, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("Héllo\nthere\n".encode())))
    main([*BOT, "--json", "--compare", "--template", "Be {adjective}.", "--place", "after"])
    fields = json.loads(capsys.readouterr().out)
    assert (fields["steered"], fields["prompt"]) == (True, "Be happy.")
    assert (fields["plain"]["steered"], fields["usage"]["input_tokens"]) == (False, 11)
    assert api.bodies[0]["messages"][0]["content"] == "Héllo\nthere\n\nBe happy."


def test_compare_shows_markup_as_text(api, capsys):
    api.answer = lambda body: "[bold]glad[/x]" if "joy" in repr(body) else "flat"
    main([*BOT, "--compare", "Hi"])
    (row,) = [line for line in capsys.readouterr().out.splitlines() if "flat" in line]
    assert row.index("flat") < row.index("[bold]glad[/x]")


def test_a_conversation_keeps_history_without_prompts(api, capsys, monkeypatch):
    typed = io.StringIO("One\n\n/emotion hapy\n/emotion fear\n/strength 0.2\nTwo\n")
    typed.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", typed)
    api.answer = lambda body: "Yes"
    template = ["--template", "({strength} {emotion})", "--place", "after"]
    assert main([*BOT, "--emotion", "joy", *template]) == 0
    said = [message["content"] for message in api.bodies[1]["messages"]]
    assert said == ["One", "Yes", "Two\n\n(subtly fear)"]
    assert "nearest are joy" in capsys.readouterr().err


def test_a_real_model_with_no_library_noise():
    done = steerer("chat", "--backend", f"hf:{SMALL}", "--max-tokens", "9", "Capital of France?")
    assert done.returncode == 0
    assert done.stdout.strip()
    assert [line for line in done.stderr.splitlines() if line.strip() and "%" not in line] == []


@pytest.mark.parametrize(
    ("args", "setting", "says"),
    [
        (["Hi", "--emotion", "angery"], {}, "the nearest are anger"),
        ([" "], {}, "the message is empty"),
        (["Hi", "--policy", __file__], {}, "is not valid JSON"),
        (["Hi", "--wibble"], {}, "--wibble"),
        (["Hi"], {"STEERER_MAX_TOKENS": "many"}, "STEERER_MAX_TOKENS"),
        (["Hi", "--backend", "openai:any"], {}, "set OPENAI_API_KEY"),
        (
            ["Hi", "--backend", "openai:any"],
            {"OPENAI_BASE_URL": f"http://127.0.0.1:{closed_port()}/v1"},
            "is the server running",
        ),
        (["Hi", "--backend", "hf:no/such"], {"HF_HUB_OFFLINE": "1"}, "cannot load the model no/"),
        (["Hi"], {"code": "sys.modules['transformers'] = None"}, "run pip install 'onnx>="),
    ],
)
def test_failures_are_one_line(args, setting, says):
    done = steerer("chat", *args, **setting)
    assert done.returncode in (1, 2)
    assert says in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_help_imports_nothing_heavy():
    heavy = "{'torch', 'openai', 'transformers', 'numpy', 'pydantic'} & set(sys.modules)"
    done = steerer("--help", code=f"import atexit; atexit.register(lambda: print({heavy}))")
    assert done.stdout.startswith("Usage: steerer")
    assert done.stdout.endswith("set()\n")


def test_a_message_may_begin_with_a_dash(api):
    assert main([*BOT, "-5 is cold", "--max-tokens", "3"]) == 0
    assert api.bodies[0]["messages"] == [{"role": "user", "content": "-5 is cold"}]
