"""`steerer rasa`: reword a domain's responses, into a file or as Rasa asks for them."""

from __future__ import annotations

import argparse
import logging
import os
import socket
import sys
from typing import TYPE_CHECKING

from steerer.cli import settings
from steerer.conditions import AUTO
from steerer.errors import BackendError, InputError
from steerer.rewording import BACKEND_FAILED, reword_all
from steerer.steps import run

if TYPE_CHECKING:
    from steerer.cli.settings import Commands

_DEFAULT_DOMAIN = ["domain.yml"]


def register(commands: Commands) -> None:
    """Add the command."""
    parser = commands.add_parser("rasa", help="reword a Rasa bot's responses")
    jobs = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    reword = _job(jobs, "reword", "write the domain's responses, reworded, to a file for review")
    reword.add_argument("--out", metavar="FILE", required=True, help="the file to write")
    reword.add_argument("--force", action="store_true", help="replace FILE if it exists")
    reword.set_defaults(run=_reword)

    nlg = _job(jobs, "nlg", "serve the domain's responses to Rasa, reworded")
    nlg.add_argument("--host", default="127.0.0.1", help="any other needs --token")
    nlg.add_argument("--port", type=int, default=5056, help="default: 5056")
    nlg.add_argument("--token", help="the token that Rasa must send")
    nlg.add_argument(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="how long to wait before the original is sent (default: 20)",
    )
    nlg.set_defaults(run=_serve)


def _job(jobs: Commands, name: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = jobs.add_parser(name, help=summary, description=summary)
    parser.add_argument(
        "--domain",
        action="append",
        metavar="PATH",
        help="a file or a folder with responses; may repeat (default: domain.yml)",
    )
    settings.add_backend(parser)
    settings.add_steering(parser)
    settings.add_generation(parser)
    return parser


def _reword(args: argparse.Namespace) -> None:
    from steerer.adapters.rasa.domain import read_responses, write_responses
    from steerer.adapters.rasa.responses import why_not_reword

    paths = args.domain or _DEFAULT_DOMAIN
    responses = read_responses(paths, expand=False)
    if str(args.emotion).lower() == AUTO:
        raise InputError("--emotion auto needs a user: name an emotion, or use steerer rasa nlg")
    if not (args.emotion or args.condition):
        raise InputError("give the --emotion, or the --condition, to reword in")
    if os.path.exists(args.out):
        if any(os.path.samefile(args.out, path) for path in paths):
            raise InputError(f"{args.out} is the domain itself: give another --out")
        if not args.force:
            raise InputError(f"{args.out} exists; --force replaces it")

    bot = settings.make_steerer(args)
    variations = [(name, variation) for name, group in responses.items() for variation in group]
    wanted = [(n, v) for n, v in variations if not why_not_reword(v, responses[n])]
    replies = run(reword_all(bot.turn, [bot.request(v["text"]) for _, v in wanted]), bot.backend)
    failed = sum(reply.skipped == BACKEND_FAILED for reply in replies)
    reworded = sum(reply.steered for reply in replies)
    if failed and not reworded:
        raise BackendError("the backend reworded nothing, so no file was written")
    for (name, variation), reply in zip(wanted, replies, strict=True):
        if reply.steered:
            # In the same quotes: without them, Rasa would read "${amount}" as a variable.
            variation["text"] = type(variation["text"])(reply.text)
        else:
            print(f"{name}: kept as it is ({reply.skipped})", file=sys.stderr)
    write_responses(args.out, responses)
    print(f"Reworded {reworded} of {len(variations)} variations into {args.out}", file=sys.stderr)
    if failed:
        raise BackendError(f"the backend failed on {failed} of them")


def _serve(args: argparse.Namespace) -> None:
    import uvicorn

    from steerer.adapters.rasa.domain import read_responses
    from steerer.adapters.rasa.nlg import DEFAULT_TIMEOUT, nlg_app
    from steerer.proxy.access import is_loopback

    if not (is_loopback(args.host) or args.token):
        raise InputError("a --host that others can reach needs a --token")
    timeout = DEFAULT_TIMEOUT if args.timeout is None else args.timeout
    if not timeout > 0:
        raise InputError("--timeout must be above 0")
    responses = read_responses(args.domain or _DEFAULT_DOMAIN)
    app = nlg_app(settings.make_steerer(args), responses, token=args.token, timeout=timeout)
    family = socket.AF_INET6 if ":" in args.host else socket.AF_INET
    try:
        listener = socket.create_server((args.host, args.port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {args.host} port {args.port}: {error}") from None
    logging.basicConfig(format="%(levelname)s: %(message)s")
    host = f"[{args.host}]" if ":" in args.host else args.host
    print(f"Serving http://{host}:{listener.getsockname()[1]}/nlg", file=sys.stderr, flush=True)
    # No access log: Rasa sends the token in the URL.
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning")).run([listener])
