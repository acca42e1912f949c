"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import sys
from typing import NoReturn

from tqdm import tqdm

type Bar = "tqdm[NoReturn]"


def progress_bar(total: int, title: str, unit: str, *, shown: bool) -> Bar:
    """A bar to `update` and close."""
    seconds = 0.2 if sys.stderr.isatty() else 20
    return tqdm(total=total, desc=title, unit=unit, disable=not shown, mininterval=seconds)
