"""Fuzzes one of `targets.py` with atheris: python -m tests.fuzz.readers TARGET FOLDER [libFuzzer's flags]"""

import gc
import random
import sys
from pathlib import Path
from types import FunctionType

import atheris

import outlines_structured as ost

from .inputs import WORDS, first_inputs, mutate_schema
from .targets import TARGETS


def instrument_the_library():
    """`atheris.instrument_imports` does not get past the loader of an editable install."""
    ost.to_gbnf(ost.JsonObject())  # imports the readers and the writer
    ost.to_gbnf(ost.Lark('start: "a"'))
    for target in ("llguidance", "indentation"):
        TARGETS[target](first_inputs(target)[0])
    for found in gc.get_objects():
        if isinstance(found, FunctionType) and (found.__module__ or "").startswith("outlines_structured"):
            atheris.instrument_func(found)


def main(target, folder, *flags):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(first_inputs(target)):
        (folder / f"seed-{number}").write_bytes(data)

    def mutate(data, max_size, seed):
        rng = random.Random(seed)
        if target in ("schema", "skeleton") and rng.random() < 0.9 and (changed := mutate_schema(data, rng)):
            return changed if len(changed) <= max_size else data
        if target in WORDS and rng.random() < 0.4:
            cut = rng.randint(0, len(data))
            return (data[:cut] + rng.choice(WORDS[target].split()).encode() + data[cut:])[:max_size]
        return atheris.Mutate(data, max_size)

    instrument_the_library()
    atheris.Setup([target, *flags, str(folder)], TARGETS[target], custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
