"""Settings as flags, as `STEERER_*` variables and as a TOML file, which win in that order."""

import json
import tomllib
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import fields
from operator import attrgetter
from pathlib import Path
from typing import Any

import click

from steerer.settings import SETTINGS, Settings
from steerer.types.errors import InputError

SECTIONS = ("chat", "serve", "eval", "evolve", "train", "audit", "reword", "nlg")
"""The file's tables, each of which holds what is for one command alone."""


class _Flag(click.Option):
    def value_from_envvar(self, ctx: click.Context) -> Any:
        value = self.resolve_envvar_value(ctx)  # one value, spaces and all
        return [value] if self.multiple and value else super().value_from_envvar(ctx)

    def get_error_hint(self, ctx: click.Context | None) -> str:
        return f"{self.opts[0]} (or STEERER_{self.opts[0][2:].upper().replace('-', '_')})"


def flag(name: str, help: str = "", takes: Any = "TEXT", **more: Any) -> click.Option:
    """An option with its variable. Its default is None, which leaves the choice to the library."""
    dashed = name.replace("_", "-")
    names = [f"--{dashed}/--no-{dashed}" if takes is bool else f"--{dashed}"]
    if takes is dict:
        names, more = ["--option", f"--{dashed}"], {"multiple": True, "callback": _pairs}
        more |= {"metavar": "NAME=VALUE", "envvar": ["STEERER_OPTION", "STEERER_OPTIONS"]}
    elif takes is bool:
        more["default"] = None
    else:
        more["metavar" if isinstance(takes, str) else "type"] = takes
    more.setdefault("envvar", f"STEERER_{name.upper()}")
    return _Flag([*names, name], help=help, **more)


def listed(value: str | list[str]) -> list[str]:
    """What a flag takes if that is a list parted by commas."""
    names = value.split(",") if isinstance(value, str) else map(str, value)
    return [name.strip() for name in names if name.strip()]


def _pairs(ctx: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, Any]:
    values = {}
    for name, equals, value in (text.partition("=") for text in texts or ()):
        if not (name and equals):
            raise click.BadParameter("expected NAME=VALUE")
        values[name] = value
        with suppress(ValueError):
            values[name] = json.loads(value)
    return values


def flags_of(kind: Any, repeated: Collection[str] = ()) -> list[click.Option]:
    """A flag for each documented field of a settings type."""
    flags = []
    for setting in filter(attrgetter("metadata"), fields(kind)):
        help, repeats = setting.metadata["help"], setting.name in repeated
        help += "; may repeat" if repeats else ""
        help += "" if setting.default is None else f" (default: {setting.default})"
        flags.append(flag(setting.name, help, setting.metadata["takes"], multiple=repeats))
    return flags


class Command(click.Command):
    """Calls its function with the values that were given, as keywords."""

    def __init__(self, name: str, run: Callable[..., Any], *flags: click.Parameter) -> None:
        config = flag(
            "config", "A TOML file of these settings", "FILE", is_eager=True, callback=self._read
        )
        steers = any(parameter.name == "backend" for parameter in flags)
        super().__init__(name, callback=run, params=[*flags, *[config] * steers], help=run.__doc__)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.NoSuchOption:  # a message such as "-5 is cold" is no option
            texts = [arg for arg in args if arg.startswith("-") and " " in arg.partition("=")[0]]
            return super().parse_args(ctx, [*(a for a in args if a not in texts), "--", *texts])

    def invoke(self, ctx: click.Context) -> Any:
        given = {name: value for name, value in ctx.params.items() if value not in (None, (), {})}
        saved = given.pop("config", {})
        if isinstance(saved.get("options"), dict):
            given["options"] = saved["options"] | given.get("options", {})
        assert self.callback
        return self.callback(**saved | given)

    def _read(self, ctx: click.Context, option: click.Parameter, path: str | None) -> Any:
        """The file's settings, to be checked as keywords are. Its other keys become defaults."""
        if path is None:
            return None
        try:
            file = tomllib.loads(Path(path).read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
        sections = {name: file.pop(name) for name in SECTIONS if isinstance(file.get(name), dict)}
        own = {parameter.name: parameter for parameter in self.params}
        settings, ctx.default_map = {}, {}
        for key, value in (file | sections.get(str(self.name), {})).items():
            if (name := key.replace("-", "_")) not in own:
                raise InputError(
                    f"{path}: {key} is no setting of {self.name}; what is for another command "
                    "goes in a table of its name, such as [serve]"
                )
            if name in SETTINGS:
                settings[name] = value
            else:
                listed = own[name].multiple and not isinstance(value, list)
                ctx.default_map[name] = [value] if listed else value
        return settings


def from_environment(*more: click.Option) -> dict[str, Any]:
    """The settings, and the values of `more`, that the variables give."""
    command = Command("chat", lambda **given: given, *flags_of(Settings), *more)
    try:
        return dict(command.invoke(command.make_context("steerer", [])))
    except click.ClickException as error:
        raise InputError(error.format_message()) from None
