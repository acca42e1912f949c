"""Finds a model's files, and keeps what was loaded or converted from them."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from steerer.types.errors import BackendError, InputError
from steerer.utils.files import drafted

NOT_FOUND = (
    "it is no folder, and the Hugging Face Hub did not supply it (check the name, the connection "
    "and, for a gated model, HF_TOKEN)"
)

_loaded: WeakValueDictionary[object, Any] = WeakValueDictionary()


def shared[T](kind: str, name: str, load: Callable[[], T]) -> T:
    """One copy of a model for all who name it, for as long as one holds it and its files stand."""
    key = kind, os.path.realpath(name) if os.path.exists(name) else name, repr(_modified(name))
    model = _loaded[key] = _loaded.get(key) or load()
    return model


def _modified(name: str) -> list[tuple[str, int]]:
    """When each file last changed. A name on the Hub has none."""
    path = Path(name).expanduser()
    files = path.iterdir() if path.is_dir() else [path] if path.exists() else []
    return sorted((file.name, file.stat().st_mtime_ns) for file in files)


def model_file(name: str, file: str) -> Path:
    """A file of a model, which is a folder or a name on the Hugging Face Hub."""
    if Path(name).is_dir():
        return Path(name, file)
    from huggingface_hub import hf_hub_download  # slow, and the bundled models need none

    try:
        return Path(hf_hub_download(name, file))
    except Exception as error:
        raise BackendError(f"cannot load the model {name}: {NOT_FOUND}") from error


def converted(name: str, recipe: str, convert: Callable[[Path], None]) -> Path:
    """The cached folder that `convert` makes of a model: once, and again if its files change.

    `recipe` names the conversion and its version. Deleting the cache loses nothing but time.
    """
    source = model_file(name, "config.json").absolute().parent  # on the Hub, one for each revision
    digest = hashlib.sha256(repr([str(source), _modified(name)]).encode()).hexdigest()[:16]
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("STEERER_CACHE") or caches / "steerer")
    folder = cache / f"{Path(name).name}-{recipe}-{digest}"
    if not folder.exists():
        try:
            with drafted(folder) as draft:
                convert(draft)
        except InputError:
            if not folder.exists():  # else another process was first
                raise
    return folder
