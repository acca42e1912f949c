"""Flags that several commands share. A setting has one name as keyword, flag and variable."""

from __future__ import annotations

import argparse
import json
import os
from typing import TYPE_CHECKING, Any, NoReturn

from steerer.core import Steerer
from steerer.errors import InputError
from steerer.guards.safety import SAFETY_FORMS, THRESHOLD
from steerer.resolve import DEFAULT_BACKEND, JUDGE_FORMS, SPEC_FORMS, PolicyLike

if TYPE_CHECKING:
    Commands = argparse._SubParsersAction[Any]

_AS_GIVEN = (
    *("emotion", "topic", "condition", "auto_table", "judge", "attempts"),
    *("safety_threshold", "safety_fallback"),
)
_TRUTH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)


class Parser(argparse.ArgumentParser):
    """Takes each flag that was not given from its `STEERER_*` variable, and errs in one line."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Parse, then fill in from the environment."""
        from_environment = {}
        for action in self._actions:
            flag = next((s for s in action.option_strings if s.startswith("--")), "--help")
            variable = "STEERER_" + flag[2:].upper().replace("-", "_")
            if flag not in ("--help", "--version") and os.environ.get(variable):
                from_environment[action] = variable
                action.default, action.required = None, False
        parsed, rest = super().parse_known_args(args, namespace)
        for action, variable in from_environment.items():
            if getattr(parsed, action.dest) is None:
                setattr(parsed, action.dest, _read_variable(action, variable))
        return parsed, rest

    def error(self, message: str) -> NoReturn:
        """Refuse the command line."""
        raise InputError(f"{message} (see '{self.prog} --help')")


def _read_variable(action: Any, variable: str) -> Any:
    text = os.environ[variable]
    try:
        value = _TRUTH[text.lower()] if action.nargs == 0 else (action.type or str)(text)
        if action.choices and value not in action.choices:
            raise ValueError
    except (KeyError, ValueError, argparse.ArgumentTypeError):
        raise InputError(f"{variable} is no valid value for {action.option_strings[0]}") from None
    return [value] if isinstance(action, argparse._AppendAction) else value


def add_backend(parser: argparse.ArgumentParser, default: str | None = DEFAULT_BACKEND) -> None:
    """Add `--backend`."""
    parser.add_argument(
        "--backend",
        metavar="SPEC",
        default=default,
        help=f"the bot: {SPEC_FORMS} (default: {default or DEFAULT_BACKEND})",
    )


def add_steering(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `steering` reads."""
    group = parser.add_argument_group("steering")
    group.add_argument("--emotion", help="one of the 27 emotions, such as joy or sad, or auto")
    group.add_argument("--topic", help="any topic, such as sports")
    group.add_argument("--condition", metavar="TONE", help="any other tone, such as apologetic")
    group.add_argument(
        "--policy", default="instruction", help="a bundled name or a file (default: instruction)"
    )
    group.add_argument("--template", help="your own prompt, with {condition} for the condition")
    group.add_argument(
        "--place", choices=("system", "before", "after"), help="where the template goes"
    )
    group.add_argument("--auto-table", metavar="FILE", help="JSON: each feeling's answer, for auto")
    group.add_argument("--judge", metavar="SPEC", help=f"scores each reply: {JUDGE_FORMS}")

    add, switch = parser.add_argument_group("guards").add_argument, argparse.BooleanOptionalAction
    add("--tact", action=switch, help="do not steer a user in distress (default: on)")
    add("--safety", action=switch, help="check each reply with a classifier (default: off)")
    add("--safety-classifier", metavar="SPEC", help=f"--safety, with one of: {SAFETY_FORMS}")
    add("--safety-threshold", type=float, metavar="SCORE", help=f"default: {THRESHOLD}")
    add("--safety-fallback", metavar="TEXT", help="what is said in place of an unsafe reply")
    add("--tag", action=switch, help="begin steered replies with '<chatbot | joy> '")
    add("--tag-format", metavar="FORMAT", help="--tag, in a format such as '[{condition}] '")
    add("--attempts", type=int, default=1, metavar="N", help="calls a reply, at most (default: 1)")


def steering(args: argparse.Namespace) -> dict[str, Any]:
    """`Steerer`'s keywords, from the flags."""
    from steerer.policies import Instruction

    policy: PolicyLike = args.policy
    if args.template is not None:
        if args.policy != "instruction":
            raise InputError("give --policy or --template, not both")
        policy = Instruction(args.template, args.place or "system")
    elif args.place:
        raise InputError("--place says where a --template goes; give one")
    return {name: getattr(args, name) for name in _AS_GIVEN} | {
        "policy": policy,
        "tact": args.tact is not False,
        "safety": args.safety is not False and (args.safety_classifier or bool(args.safety)),
        "tag": args.tag is not False and (args.tag_format or bool(args.tag)),
    }


def _option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError("expected NAME=VALUE")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def add_generation(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `generation` reads."""
    group = parser.add_argument_group("generation")
    group.add_argument("--max-tokens", type=int, metavar="N", help="the reply's greatest length")
    group.add_argument("--temperature", type=float, metavar="T", help="0 is greedy")
    group.add_argument("--top-p", type=float, metavar="P", help="nucleus sampling")
    group.add_argument(
        "--option",
        type=_option,
        action="append",
        metavar="NAME=VALUE",
        help="any other option for the backend, such as seed=1; may repeat",
    )


def generation(args: argparse.Namespace) -> dict[str, Any]:
    """The generation options that were set."""
    named = {name: getattr(args, name) for name in ("max_tokens", "temperature", "top_p")}
    return dict(args.option or ()) | {k: v for k, v in named.items() if v is not None}


def make_steerer(args: argparse.Namespace) -> Steerer:
    """The `Steerer` that the backend, steering and generation flags describe."""
    return Steerer(args.backend, options=generation(args), **steering(args))
