"""`steerer rasa`: reword a domain's responses, into a file or as Rasa asks for them."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import click

import steerer
from steerer.config import Command, flag, flags_of, listed
from steerer.settings import SETTINGS, Settings
from steerer.types.conditions import AUTO
from steerer.types.errors import BackendError, InputError
from steerer.types.reply import Skip

_DOMAIN = ("domain.yml",)


def reword(out: str, domain: Sequence[str] = _DOMAIN, force: bool = False, **settings: Any) -> None:
    """Write the domain's responses, reworded, to a file for review."""
    from steerer.adapters.rasa.domain import read_responses, write_responses
    from steerer.adapters.rasa.responses import why_not_reword
    from steerer.adapters.rasa.templates import is_jinja
    from steerer.rewording import reword_all
    from steerer.turn.drivers import run

    responses, toward = read_responses(domain, expand=False), Settings(**settings).toward()
    if toward.emotion == AUTO:
        raise InputError("--emotion auto needs a user: name an emotion, or use steerer rasa nlg")
    if not (toward.emotion or toward.tone):
        raise InputError("give the --emotion, or the --condition, to reword in")
    if os.path.exists(out):
        if any(os.path.samefile(out, path) for path in domain):
            raise InputError(f"{out} is the domain itself: give another --out")
        if not force:
            raise InputError(f"{out} exists; --force replaces it")

    bot = steerer.Steerer(**settings)
    variations = [(name, variation) for name, group in responses.items() for variation in group]
    wanted = [(n, v) for n, v in variations if not (why_not_reword(v, responses[n]) or is_jinja(v))]
    replies = run(reword_all(bot.turn, [bot.request(v["text"]) for _, v in wanted]), bot.backend)
    failed = sum(reply.skipped == Skip.BACKEND_FAILED for reply in replies)
    reworded = sum(reply.steered for reply in replies)
    if failed and not reworded:
        raise BackendError("the backend reworded nothing, so no file was written")
    for (name, variation), reply in zip(wanted, replies, strict=True):
        if reply.steered:
            # In the same quotes: without them, Rasa would read "${amount}" as a variable.
            variation["text"] = type(variation["text"])(reply.text)
        else:
            print(f"{name}: kept as it is ({reply.skipped})", file=sys.stderr)
    write_responses(out, responses)
    print(f"Reworded {reworded} of {len(variations)} variations into {out}", file=sys.stderr)
    if failed:
        raise BackendError(f"the backend failed on {failed} of them")


def nlg(
    domain: Sequence[str] = _DOMAIN, host: str = "127.0.0.1", port: int = 5056, **given: Any
) -> None:
    """Serve the domain's responses to Rasa, reworded."""
    import logging
    import socket

    import uvicorn

    from steerer.adapters.rasa.domain import read_responses
    from steerer.adapters.rasa.nlg import nlg_app
    from steerer.wire.access import is_loopback

    own = {name: given.pop(name) for name in given.keys() - SETTINGS.keys()}
    if not (is_loopback(host) or own.get("token")):
        raise InputError("a --host that others can reach needs a --token")
    if not own.get("timeout", 1) > 0:
        raise InputError("--timeout must be above 0")
    responses = read_responses(domain)
    app = nlg_app(steerer.Steerer(**given), responses, public=not is_loopback(host), **own)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host} port {port}: {error}") from None
    logging.basicConfig(format="%(levelname)s: %(message)s")
    host = f"[{host}]" if ":" in host else host
    print(f"Serving http://{host}:{listener.getsockname()[1]}/nlg", file=sys.stderr, flush=True)
    # No access log: Rasa sends the token in the URL.
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning")).run([listener])


_SHARED = (
    flag("domain", "A file or folder of responses (default: domain.yml)", "PATH", multiple=True),
    *flags_of(Settings),
)
group = click.Group(
    "rasa",
    [
        Command(
            "reword",
            reword,
            flag("out", "The file to write", "FILE", required=True),
            flag("force", "Replace it if it exists", bool),
            *_SHARED,
        ),
        Command(
            "nlg",
            nlg,
            flag("host", "Any but the default, 127.0.0.1, needs --token"),
            flag("port", "Default: 5056", int),
            flag("token", "The token that Rasa must send"),
            flag("allow_host", "Other names by which Rasa reaches loopback", listed, metavar="A,B"),
            flag("timeout", "Seconds until the original is sent (default: 20)", float),
            *_SHARED,
        ),
    ],
    help="Reword a Rasa bot's responses.",
)
