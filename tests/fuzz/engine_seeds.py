"""Writes the first inputs of engine_fuzzer.cpp into a folder: python -m tests.fuzz.engine_seeds FOLDER"""

import random
import sys
from pathlib import Path

import outlines_structured as ost

from ..helpers import BYTES
from ..native.helpers import ARITHMETIC
from ..pitfalls import PITFALLS, constraint_of
from ..tags.samples import SCHEMAS

LONGER = '{"|":|","|"}|]]|"a"|a"|ab|1,1|))| +|é'.encode().split(b"|")
VOCABULARY = ost.Vocabulary(list(BYTES) + LONGER, 256 + len(LONGER))

if __name__ == "__main__":
    backend, rng = ost.get_backend("native", VOCABULARY), random.Random(0)
    compact = [ost.JsonSchema(schema, whitespace="compact", max_digits=2) for schema in SCHEMAS]
    for number, constraint in enumerate(
        [ost.JsonObject(), ARITHMETIC, *compact, *map(constraint_of, PITFALLS)]
    ):
        compiled = backend.compile(constraint)
        (Path(sys.argv[1]) / f"seed-{number}").write_bytes(rng.randbytes(32) + compiled._compiled.dump())
