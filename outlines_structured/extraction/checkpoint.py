"""The file in which a job keeps its finished rows. docs/extraction.md describes it, as it is a stored format.

It is only ever appended to, a whole line at a time. So a kill can leave nothing worse than half a last line,
which the next run cuts off. Only the offsets of the rows are held in memory.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any, Self

from ..errors import RequestError

FORMAT = "outlines-structured checkpoint"
VERSION = 1


def digest(data: Any) -> str:
    """Of JSON data, in which the order of keys does not count."""
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=_as_text).encode()).hexdigest()[:32]


def _as_text(value: Any) -> str:
    """An image is known by its pixels, since its own text has its address."""
    return hashlib.sha256(value.tobytes()).hexdigest() if hasattr(value, "tobytes") else str(value)


class Checkpoint:
    """Raises `RequestError`, and leaves the file as it is, unless that is new or belongs to this job.

    `job` has a digest of each thing that all rows' answers depend on, under a name for the error message.
    """

    def __init__(self, path: str | os.PathLike[str], job: Mapping[str, str]) -> None:
        self._path = os.fspath(path)
        self._offsets: dict[int, int] = {}
        try:
            self._file = open(path, "a+b")  # noqa: SIM115
        except OSError as error:
            raise self._refusal(f"cannot be opened: {error.strerror}") from None
        try:
            self._lock()
            self._read({"format": FORMAT, "version": VERSION, "job": dict(job)})
        except BaseException:
            self._file.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def find(self, number: int, key: str) -> Any:
        """The stored answer of a row, or None. `key` is a digest of all that is the row's own."""
        if number not in self._offsets:
            return None
        self._file.seek(self._offsets[number])
        stored = json.loads(self._file.readline())
        if stored["key"] != key:
            raise self._of_another_job(f"its row {number} was another")
        return stored["answer"]

    def add(self, number: int, key: str, answer: Any) -> None:
        self._append({"row": number, "key": key, "answer": answer})

    def _append(self, entry: Mapping[str, Any]) -> None:
        self._file.write(_as_line(entry))
        self._file.flush()

    def _lock(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise self._refusal("is in use by another run") from None

    def _read(self, header: dict[str, Any]) -> None:
        self._file.seek(0)
        first, end = self._file.readline(), 0
        if first.endswith(b"\n") or not _as_line(header).startswith(first):
            self._check_header(first, header["job"])
            end = len(first)
        for number, line in enumerate(self._file, 2):
            if line.endswith(b"\n"):
                entry = _as_entry(line)
                if not (isinstance(entry.get("row"), int) and entry.keys() >= {"key", "answer"}):
                    raise self._refusal(f"is damaged in line {number}; delete that line to run its row again")
                self._offsets[entry["row"]] = end
                end += len(line)
        self._file.truncate(end)
        if not end:
            self._append(header)

    def _check_header(self, line: bytes, job: Mapping[str, str]) -> None:
        header = _as_entry(line)
        if header.get("format") != FORMAT or not line.endswith(b"\n"):
            raise self._refusal("is some other file; name a new one")
        if header.get("version") != VERSION or not isinstance(stored := header.get("job"), dict):
            raise self._refusal(
                f"has version {header.get('version')!r:.20}, and this release reads {VERSION}"
            )
        if others := [name for name in {**job, **stored} if job.get(name) != stored.get(name)]:
            raise self._of_another_job(f"that one differs in its {' and '.join(others)}")

    def _of_another_job(self, cause: str) -> RequestError:
        return self._refusal(f"belongs to another job: {cause}; name a new file, or delete it to start anew")

    def _refusal(self, cause: str) -> RequestError:
        return RequestError(f"the checkpoint {self._path} {cause}", "checkpoint")


def _as_line(entry: Mapping[str, Any]) -> bytes:
    return json.dumps(entry, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def _as_entry(line: bytes) -> dict[str, Any]:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return entry if isinstance(entry, dict) else {}
