"""`--schema module:Class`: finds what such a name stands for."""

from __future__ import annotations

import re
import sys
from contextlib import redirect_stdout
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from ..errors import ConstraintError

_NAME = re.compile(r"(.+\.py|\w+(?:\.\w+)*):(\w+(?:\.\w+)*)")


def is_python_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None and not Path(text).exists()


def import_named(text: str) -> Any:
    """The module is a file, or is looked for in the current folder first."""
    module, _, name = text.rpartition(":")
    file = Path(module)
    folder, module = (file.parent, file.stem) if file.suffix == ".py" else (Path(), module)
    sys.path.insert(0, place := str(folder.resolve()))
    try:
        with redirect_stdout(sys.stderr):  # what the module prints is no result
            return reduce(getattr, name.split("."), import_module(module))
    except Exception as error:  # the user's module may raise anything
        raise ConstraintError(f"cannot import {text}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(place)
        sys.path.append(place)  # the folder's other files must not hide the libraries that are imported later
