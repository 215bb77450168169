"""A name for all the code that a compile depends on. Tables are only used by the build that wrote them."""

from __future__ import annotations

import hashlib
import sys
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from outlines_structured import limits

from . import _engine

_PACKAGES_THAT_READERS_USE = ("lark", "regex")


@cache
def build_name() -> str:
    """It covers the whole library, since a list of the modules that matter would go out of date.

    Python's own version is in it for `re` and for the Unicode tables.
    """
    digest = hashlib.sha256(repr([sys.version_info, *map(_version, _PACKAGES_THAT_READERS_USE)]).encode())
    folders = (Path(limits.__file__).parent, Path(__file__).parent)
    sources = [source for folder in folders for source in sorted(folder.rglob("*.py"))]
    for file in (*sources, Path(_engine.__file__)):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:24]


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
