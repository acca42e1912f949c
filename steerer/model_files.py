"""Finds a model's files, and keeps what was converted from them."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from steerer.errors import BackendError, InputError
from steerer.files import drafted


def model_file(name: str, file: str) -> Path:
    """A file of a model, which is a folder or a name on the Hugging Face Hub."""
    if Path(name).is_dir():
        return Path(name, file)
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file))
    except Exception as error:
        raise BackendError(f"cannot get {file} of {name} from the Hugging Face Hub") from error


def converted(name: str, recipe: str, convert: Callable[[Path], None]) -> Path:
    """The cached folder that `convert` makes of a model: once, and again if its files change.

    `recipe` names the conversion and its version. Deleting the cache loses nothing but time.
    """
    source = model_file(name, "config.json").absolute().parent  # on the Hub, one for each revision
    files = source.iterdir() if Path(name).is_dir() else ()
    stamp = [str(source), sorted((file.name, file.stat().st_mtime_ns) for file in files)]
    digest = hashlib.sha256(repr(stamp).encode()).hexdigest()[:16]
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("STEERER_CACHE") or shared / "steerer")
    folder = cache / f"{Path(name).name}-{recipe}-{digest}"
    if not folder.exists():
        try:
            with drafted(folder) as draft:
                convert(draft)
        except InputError:
            if not folder.exists():  # else another process was first
                raise
    return folder
