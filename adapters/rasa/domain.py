"""Reads a domain's responses from YAML files and folders, and writes responses back."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from steerer.adapters.rasa.metadata import Response
from steerer.types.errors import InputError, needs_extra
from steerer.utils.files import MAX_FILE_BYTES, write_file

# Rasa reads YAML 1.2, where a button titled `Yes` is text. PyYAML would make it a boolean.
with needs_extra("rasa", "Reading a Rasa domain"):
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

MAX_VALUES = 1_000_000
"""In one file's responses, with every alias expanded."""

Responses = dict[str, list[Response]]


class _Constraint(BaseModel):
    name: str


class _Variation(BaseModel, strict=True):
    text: str | None = None
    custom: dict[Any, Any] | None = None
    condition: list[_Constraint] | str | None = None
    translation: dict[str, str] | None = None


_SHAPE = TypeAdapter(dict[str, list[_Variation]])


def read_responses(paths: Iterable[str | os.PathLike[str]], *, expand: bool = True) -> Responses:
    """The responses of all files. With `expand`, unquoted `${NAME}` is read as Rasa reads it."""
    paths = list(paths)
    responses: Responses = {}
    homes: dict[str, Path] = {}
    for file in dict.fromkeys(_files(paths)):
        for name, variations in _read(file, expand).items():
            if responses.setdefault(name, variations) != variations:
                raise InputError(f"{name} is defined both in {homes[name]} and in {file}")
            homes[name] = file
    if not responses:
        raise InputError(f"there are no responses in {', '.join(map(str, paths))}")
    return responses


def write_responses(path: str | os.PathLike[str], responses: Responses) -> None:
    """Write a domain file that holds only responses."""
    text, yaml = io.StringIO(), YAML()
    yaml.width = MAX_FILE_BYTES
    yaml.dump({"version": "3.1", "responses": responses}, text)
    write_file(path, text.getvalue())


def _files(paths: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    for path in map(Path, paths):
        if path.is_dir():
            yield from sorted(file for file in path.rglob("*") if file.suffix in (".yml", ".yaml"))
        else:
            yield path


def _read(file: Path, expand: bool) -> Responses:
    yaml = YAML()
    yaml.preserve_quotes = True  # a quoted string then has a type of its own
    budget = iter(range(MAX_VALUES))

    def plain(node: Any) -> Any:
        if next(budget, None) is None:
            raise InputError(f"{file} has more than {MAX_VALUES:,} values in its responses")
        if isinstance(node, Mapping):
            return {key: plain(value) for key, value in node.items()}
        if isinstance(node, list):
            return [plain(value) for value in node]
        return os.path.expandvars(node) if expand and type(node) is str and "${" in node else node

    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{file} is larger than {MAX_FILE_BYTES // 10**6} MB")
        content = yaml.load(file.read_bytes())
        found = content.get("responses") if isinstance(content, Mapping) else None
        responses: Responses = plain(found or {})
        _SHAPE.validate_python(responses)
    except OSError as problem:
        raise InputError(f"cannot read {file}: {problem.strerror}") from None
    except (YAMLError, RecursionError) as problem:
        mark = getattr(problem, "problem_mark", None)
        place = f" (line {mark.line + 1}: {getattr(problem, 'problem', '')})" if mark else ""
        raise InputError(f"{file} is not valid YAML{place}") from None
    except ValidationError as problems:
        first = problems.errors()[0]
        place = ".".join(map(str, ("responses", *first["loc"])))
        raise InputError(f"{file}: {place}: {first['msg']}") from None
    return responses
