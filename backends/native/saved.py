"""The file of a saved grammar.

Formats 1 and 2, which every later release must open, and of which only 2 is written:

    magic (8 bytes) | format, header length (2 x uint32, little-endian) | header | tables | SHA-256

The header is JSON; docs/saved-grammars.md lists its keys. The tables are compressed with zlib and private to
the build that wrote them. Any other build compiles the constraint again. The checksum covers all before it.
"""

from __future__ import annotations

import hashlib
import json
import os
import secrets
import struct
import zlib
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from outlines_structured.constraints import Constraint, Lark
from outlines_structured.constraints.codec import from_json, objects_in
from outlines_structured.constraints.kinds import to_json
from outlines_structured.constraints.notes import NoEffect
from outlines_structured.errors import SavedGrammarError
from outlines_structured.vocabulary import Vocabulary

from .build_name import build_name

_MAGIC = b"\x89OSTG\r\n\x1a"
_FORMATS = (1, 2)
_START = struct.Struct("<8sII")
_CHECKSUM_BYTES = 32
_MOST_TABLE_BYTES = 1 << 30


@dataclass(frozen=True, eq=False)
class NeededVocabulary:
    """What a saved grammar needs of a vocabulary."""

    tokens: str
    special_tokens: str | None

    def is_met_by(self, digest: str) -> bool:
        tokens, _, special_tokens = digest.partition("-")
        return self.tokens == tokens and self.special_tokens in (None, special_tokens)


@dataclass(frozen=True)
class SavedGrammar:
    constraint: Constraint
    notes: tuple[str, ...]
    vocabulary_digest: NeededVocabulary
    tables: bytes | None
    """None if another build wrote them."""
    examples: list[str] | None
    """Those of `precompute`, or None if the grammar was not precomputed."""


def vocabulary_digest(vocabulary: Vocabulary) -> str:
    """Of the tokens' bytes, and after a dash, of the names of the special ones."""
    digest = hashlib.sha256(json.dumps([vocabulary.vocab_size, sorted(vocabulary.eos_token_ids)]).encode())
    digest.update(array("I", map(len, vocabulary.tokens)))
    digest.update(b"".join(vocabulary.tokens))
    names = json.dumps(sorted(vocabulary.special_ids.items()))
    return f"{digest.hexdigest()}-{hashlib.sha256(names.encode()).hexdigest()}"


def encode(
    constraint: Constraint,
    notes: tuple[str, ...],
    vocabulary_digest: str,
    tables: bytes,
    *,
    names_tokens: bool = False,
    examples: Sequence[str] | None = None,
) -> bytes:
    tokens, _, special_tokens = vocabulary_digest.partition("-")
    values = {"constraint": to_json(constraint), "notes": notes, "vocabulary": tokens}
    values["no_effect"] = [number for number, note in enumerate(notes) if isinstance(note, NoEffect)]
    if names_tokens:
        values["special_tokens"] = special_tokens
    if examples is not None:
        values["examples"] = examples
    header = json.dumps(values | {"build": build_name()}).encode()
    content = _START.pack(_MAGIC, _FORMATS[-1], len(header)) + header + zlib.compress(tables, 1)
    return content + hashlib.sha256(content).digest()


def decode(data: bytes, origin: str) -> SavedGrammar:
    if not data.startswith(_MAGIC):
        raise SavedGrammarError(f"{origin} is not a saved grammar")
    content, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
    if len(content) < _START.size or hashlib.sha256(content).digest() != checksum:
        raise damaged(origin, "its checksum does not match")
    _, version, header_length = _START.unpack_from(content)
    if version not in _FORMATS:
        raise SavedGrammarError(f"{origin} has format {version}, from a later release; upgrade to open it")
    try:
        header = json.loads(content[_START.size : _START.size + header_length])
        is_usable = header["build"] == build_name()
        tables = _decompress(content[_START.size + header_length :]) if is_usable else None
        no_effect = set(header.get("no_effect", ()))
        notes = tuple((NoEffect if at in no_effect else str)(note) for at, note in enumerate(header["notes"]))
        constraint = from_json(header["constraint"])
        constraint.source_text()  # fails if a part is not what its place needs
        needed = NeededVocabulary(header["vocabulary"], header.get("special_tokens"))
        examples = list(map(str, header["examples"])) if "examples" in header else None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError, zlib.error) as error:
        raise damaged(origin, f"it is malformed: {error!r}") from error
    # Format 1 has always opened a lone Lark grammar by importing its files again.
    may_import = version == 1 and isinstance(constraint, Lark)
    if not (is_usable or may_import) and any(
        one.get("import_paths") for one in objects_in(header["constraint"])
    ):
        raise SavedGrammarError(
            f"{origin} is from another build and imports files, which loading does not read; "
            "compile and save the grammar again"
        )
    return SavedGrammar(constraint, notes, needed, tables, examples)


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
