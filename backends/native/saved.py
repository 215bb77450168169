"""The file of a saved grammar.

Format 1, which every later release must open:

    magic (8 bytes) | format, header length (2 x uint32, little-endian) | header | tables | SHA-256

The header is JSON: the constraint, the notes, a digest of the vocabulary and the name of the build
that wrote the tables. The tables are compressed with zlib and private to that build. Any other build
compiles the constraint again. The checksum covers everything before it.
"""

from __future__ import annotations

import hashlib
import json
import os
import secrets
import struct
import zlib
from array import array
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

from outlines_structured import grammar
from outlines_structured.constraints import Constraint
from outlines_structured.errors import SavedGrammarError
from outlines_structured.vocabulary import Vocabulary

from . import _engine

_MAGIC = b"\x89OSTG\r\n\x1a"
_FORMAT = 1
_START = struct.Struct("<8sII")
_CHECKSUM_BYTES = 32
_MOST_TABLE_BYTES = 1 << 30
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in Constraint.__subclasses__()}


@dataclass(frozen=True)
class SavedGrammar:
    constraint: Constraint
    notes: tuple[str, ...]
    vocabulary_digest: str
    tables: bytes | None
    """None if another build wrote them."""


@cache
def build_name() -> str:
    """Changes with the engine's tables and with any reader, so that a corrected reader is always used."""
    digest = hashlib.sha256()
    for source in sorted(Path(grammar.__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return f"{_engine.TABLES_VERSION}-{digest.hexdigest()[:16]}"


def vocabulary_digest(vocabulary: Vocabulary) -> str:
    digest = hashlib.sha256(json.dumps([vocabulary.vocab_size, sorted(vocabulary.eos_token_ids)]).encode())
    digest.update(array("I", map(len, vocabulary.tokens)))
    digest.update(b"".join(vocabulary.tokens))
    return digest.hexdigest()


def describe(constraint: Any) -> dict[str, Any]:
    """The constraint as JSON. A Python type stays behind: its schema says what to generate."""
    values = {field.name: getattr(constraint, field.name) for field in fields(constraint) if field.compare}
    return {"kind": next(name for name, kind in _KINDS.items() if isinstance(constraint, kind)), **values}


def _rebuild(description: dict[str, Any]) -> Constraint:
    kind = _KINDS[description.pop("kind")]
    # Each constructor takes the first field by position, whatever it calls it.
    first = [description.pop(field.name) for field in fields(kind)[:1]]
    constraint: Constraint = kind(*first, **description)
    return constraint


def encode(constraint: Constraint, notes: tuple[str, ...], vocabulary_digest: str, tables: bytes) -> bytes:
    values = {"constraint": describe(constraint), "notes": notes, "vocabulary": vocabulary_digest}
    header = json.dumps(values | {"build": build_name()}).encode()
    content = _START.pack(_MAGIC, _FORMAT, len(header)) + header + zlib.compress(tables, 1)
    return content + hashlib.sha256(content).digest()


def decode(data: bytes, origin: str) -> SavedGrammar:
    if not data.startswith(_MAGIC):
        raise SavedGrammarError(f"{origin} is not a saved grammar")
    content, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
    if len(content) < _START.size or hashlib.sha256(content).digest() != checksum:
        raise damaged(origin, "its checksum does not match")
    _, version, header_length = _START.unpack_from(content)
    if version != _FORMAT:
        raise SavedGrammarError(f"{origin} has format {version}, from a later release; upgrade to open it")
    try:
        header = json.loads(content[_START.size : _START.size + header_length])
        is_usable = header["build"] == build_name()
        tables = _decompress(content[_START.size + header_length :]) if is_usable else None
        notes = tuple(map(str, header["notes"]))
        return SavedGrammar(_rebuild(dict(header["constraint"])), notes, header["vocabulary"], tables)
    except (ValueError, TypeError, KeyError, RecursionError, zlib.error) as error:
        raise damaged(origin, f"it is malformed: {error!r}") from error


def _decompress(data: bytes) -> bytes:
    stream = zlib.decompressobj()
    tables = stream.decompress(data, _MOST_TABLE_BYTES)
    if not stream.eof:
        raise ValueError("the tables are cut off or too large")
    return tables


def damaged(origin: str, cause: object) -> SavedGrammarError:
    return SavedGrammarError(f"{origin} is damaged ({cause}); compile and save the grammar again")


def write_atomically(path: Path, data: bytes) -> None:
    """A reader sees the old file or the new one, whoever else is writing."""
    temporary = path.parent / f".{secrets.token_hex(8)}.tmp"
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)
