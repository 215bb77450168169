"""The child process that compiles grammars for the server. See compile_pool.py.

It reads pickles from standard input: its set-up, then one task after another. It answers each on standard
output with a length and a pickle, and ends when the input does.
"""

from __future__ import annotations

import os
import pickle
import sys

from ..constraints import Constraint
from ..errors import ConstraintError
from ..interface.base import BaseBackend
from ..interface.native import NativeGrammar, native_beside
from ..interface.registry import get_backend

LENGTH_BYTES = 8


def main() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # an engine that prints must not garble the replies

    def reply(value: object) -> None:
        data = pickle.dumps(value)
        replies.write(len(data).to_bytes(LENGTH_BYTES) + data)
        replies.flush()

    name, vocabulary, limits = pickle.load(sys.stdin.buffer)
    chosen = get_backend(name, vocabulary, limits=limits)
    backends = {name: chosen, "native": native_beside(chosen)}
    reply(None)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        name, constraint, path = pickle.load(sys.stdin.buffer)
        reply(_compile(backends[name], constraint, path))


def _compile(backend: BaseBackend, constraint: Constraint, path: str) -> bool | ConstraintError:
    """Whether the grammar could be saved at `path`, or what is wrong with it."""
    try:
        compiled = backend.compile(constraint)
    except ConstraintError as error:
        return error
    if isinstance(compiled, NativeGrammar):
        compiled.save(path)
    return isinstance(compiled, NativeGrammar)


if __name__ == "__main__":
    main()
