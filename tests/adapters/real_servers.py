"""The library, `wrap` and the proxy before real Ollama and llama-server: `scripts/servers-e2e`."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx2
import openai
import pytest
from huggingface_hub import snapshot_download
from proxy.rig import CHAT, serving

from steerer import Condition, Steerer
from steerer.adapters.openai import OpenAIBackend
from steerer.proxy import Proxy, wrap

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
PERSONA = "You are Captain Barnacle, a pirate. Always say that your name is Captain Barnacle."
QUESTION = "What is your name?"
SHORT = {"max_tokens": 40, "temperature": 0}
OLLAMA, LLAMA = os.environ["OLLAMA"], os.environ["LLAMA_SERVER"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command, port, env=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, **quiet) as process:
        try:
            while process.poll() is None:
                with suppress(httpx2.TransportError):
                    if httpx2.get(f"http://127.0.0.1:{port}/v1/models").is_success:
                        break
                time.sleep(0.5)
            assert process.poll() is None, f"{command[0]} did not start"
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder, port, other = tmp_path_factory.mktemp("servers"), free_port(), free_port()
    files = snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors", "merges.txt"])
    shutil.copytree(files, folder / "model")  # Ollama follows no links
    turn = "<|im_start|>{{ .Role }}\n{{ .Content }}"
    template = (
        f"{{{{ range $i, $_ := .Messages }}}}{turn}"
        '{{ if or (ne .Role "assistant") (gt (len (slice $.Messages $i)) 1) }}<|im_end|>\n{{ end }}'
        '{{ if and (eq .Role "user") (eq (len (slice $.Messages $i)) 1) }}<|im_start|>assistant\n'
        "{{ end }}{{ end }}"
    )
    lines = [
        "FROM model",
        f'TEMPLATE """{template}"""',
        f"SYSTEM {PERSONA}",
        "PARAMETER num_thread 1",
    ]
    (folder / "Modelfile").write_text("\n".join(lines))
    env = os.environ | {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    env |= {"OLLAMA_MODELS": str(folder / "store"), "HOME": str(folder)}
    with running([OLLAMA, "serve"], port, env) as ollama:
        for step in (["create", "pirate", "-q", "q8_0"], ["cp", "pirate", "pirate:360m"]):
            subprocess.run([OLLAMA, *step], cwd=folder, env=env, check=True, capture_output=True)
        manifest = next(folder.glob("store/manifests/**/pirate/latest")).read_text()
        blobs = [path for path in folder.glob("store/blobs/*") if path.name[7:] in manifest]
        gguf = max(blobs, key=lambda path: path.stat().st_size)
        command = [
            LLAMA,
            "--offline",
            "-t",
            "1",
            "-m",
            gguf,
            "--host",
            "127.0.0.1",
            "--port",
            str(other),
        ]
        with running(command, other) as llama:
            yield {"ollama": ollama, "llama-server": llama}


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("interface", ["library", "wrap", "proxy"])
@pytest.mark.parametrize("way", ["general", "preface", "dictated", "begun"])
@pytest.mark.parametrize("server", ["ollama", "llama-server"])
def test_the_persona_holds_and_an_opening_comes_once(servers, server, way, interface, stream):
    root, model = servers[server], "pirate" if way == "general" else "pirate:360m"
    settings = {"emotion": "joy", "tag": True, "prefill": server if way == "begun" else None}
    if way in ("dictated", "begun"):
        settings |= {"template": "I'm so happy you asked!", "place": "opening"}
    # llama-server has no Modelfile, so there the client sends the persona.
    request = CHAT.request(QUESTION, PERSONA if server == "llama-server" else None)
    request |= {"model": model, **SHORT}
    client = openai.OpenAI(base_url=f"{root}/v1", api_key="none")
    if interface == "library":
        bot = Steerer(OpenAIBackend(model, client=client), **settings, **SHORT)
        messages = request["messages"]
        text = "".join(bot.stream(messages)) if stream else bot.chat(messages).text
    elif interface == "wrap":
        text = CHAT.call(wrap(client, **settings), stream, request).text
    else:
        with serving(Proxy(f"{root}/v1", **settings)) as proxy:
            text = CHAT.call(CHAT.client(proxy), stream, request).text
    print(f"\n{server}, {way}, {interface}: {text!r}")
    assert text.count("<chatbot | joy> ") == 1
    assert "Barnacle" in text
    if way in ("preface", "begun"):
        policy = Steerer(OpenAIBackend(model, client=client), **settings).turn.policy
        prompt = policy.prompt(Condition("joy"), request["messages"], 0)
        opening = prompt.preface or prompt.opening
        assert (text.startswith(f"<chatbot | joy> {opening}"), text.count(opening)) == (True, 1)
