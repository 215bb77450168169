"""The progress bar of a call that runs many jobs."""

from __future__ import annotations

import sys
from importlib.util import find_spec
from typing import Any

from ..extras import import_extra


def progress_bar(total: int | None, batch_size: int, progress: bool | None, unit: str) -> Any:
    """By default there is one on a terminal and in a notebook, unless one batch holds all."""
    if progress is None:
        is_watched = _is_notebook() or (sys.stderr is not None and sys.stderr.isatty())
        progress = is_watched and (total is None or total > batch_size)
    # Without ipywidgets, tqdm.auto warns and then draws with text.
    has_widgets = progress and _is_notebook() and find_spec("ipywidgets") is not None
    tqdm = import_extra("tqdm.auto" if has_widgets else "tqdm", "transformers").tqdm
    return tqdm(total=total, unit=unit, disable=not progress)


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and getattr(ipython.get_ipython(), "kernel", None) is not None
