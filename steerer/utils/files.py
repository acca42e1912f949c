"""Reading and writing the versioned JSON files that users keep."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from steerer.types.errors import InputError

MAX_FILE_BYTES = 20_000_000

PathLike = str | os.PathLike[str]


def read_json(path: PathLike, error: type[InputError] = InputError) -> object:
    """The content of a JSON file, or one line that says what is wrong with it."""
    try:
        if os.path.getsize(path) > MAX_FILE_BYTES:
            raise error(f"{path} is larger than {MAX_FILE_BYTES // 10**6} MB")
        return json.loads(Path(path).read_bytes())
    except OSError as problem:
        raise error(f"cannot read {path}: {problem.strerror}") from None
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as problem:
        raise error(f"{path} is not valid JSON: {problem}") from None


def holds_tensors(path: PathLike) -> bool:
    """Whether a file opens as safetensors do: with a 64-bit length, and so unlike any text."""
    with suppress(OSError), open(path, "rb") as file:
        return file.read(8)[4:] == bytes(4)
    return False


def read_versioned[Model: BaseModel](
    path: PathLike, model: type[Model], error: type[InputError] = InputError
) -> Model:
    """Read a file into `model`, whose `format` and `version` defaults say what is understood."""
    return versioned(read_json(path, error), path, model, error)


def versioned[Model: BaseModel](
    data: object, path: object, model: type[Model], error: type[InputError]
) -> Model:
    """Check what was read from `path`."""
    kind, newest = (model.model_fields[name].default for name in ("format", "version"))
    if not isinstance(data, dict) or data.get("format") != kind or "version" not in data:
        raise error(f'{path} must be a JSON object with "format": "{kind}" and a "version"')
    if isinstance(data["version"], int) and data["version"] > newest:
        raise error(f"{path} has version {data['version']}, past {newest}: upgrade steerer")
    try:
        return model.model_validate(data)
    except ValidationError as problems:
        first = problems.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise error(f"{path}: {place}: {first['msg'].removeprefix('Value error, ')}") from None


def write_file(path: PathLike, data: str | bytes, *, private: bool = False) -> None:
    """Replace a file in one step."""
    with drafted(path) as draft:
        draft.touch(0o600 if private else 0o666)
        with draft.open("wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            file.flush()
            os.fsync(file.fileno())


@contextmanager
def drafted(path: PathLike) -> Iterator[Path]:
    """Where to make a file or folder that then takes the place of `path`.

    A crash or a full disk leaves the old one whole.
    """
    target = Path(path).resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".steerer-") as folder:
            yield (draft := Path(folder, target.name))
            draft.replace(target)
    except OSError as problem:
        raise InputError(f"cannot write {path}: {problem.strerror}") from None


def check_writable(path: PathLike) -> None:
    """Refuse a place for a result before the work on it is paid for."""
    if os.path.isdir(path):
        raise InputError(f"cannot write {path}: it is a folder")
    try:
        (folder := Path(path).resolve().parent).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as problem:
        raise InputError(f"cannot write {path}: {problem.strerror}") from None
