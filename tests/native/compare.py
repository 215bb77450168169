"""Holds a fast path of the native backend to the general one: the same whole masks, errors and notes.

The tests do that on random schemas. For a corpus, such as MaskBench:

    python -m tests.native.compare reader CORPUS.jsonl.xz --tokenizer llama3
    python -m tests.native.compare tier CORPUS.jsonl.xz --tokenizer llama3

Each line of the corpus is `{"id": ..., "constraint": SCHEMA, "accept": [TEXT], "reject": [TEXT]}`.
"""

import argparse
import json
import lzma
import random
from collections import Counter
from itertools import islice

import numpy as np
from outlines_structured.backends.native.compiler import Compiler

import outlines_structured as ost
from outlines_structured.constraints.json_schema import KEY_ORDERS

from .helpers import ENGINES, new_backend

PUNCTUATION = frozenset(b'"[]{},:')


class Comparison:
    """`fast` and `general` compile a constraint. `fast` returns None for one that it leaves to the other."""

    def __init__(self, vocabulary, fast, general):
        self.vocabulary, self.fast, self.general = vocabulary, fast, general
        self.masks = 0
        self._rows = np.zeros((2, (vocabulary.vocab_size + 31) // 32), np.int32)
        self._byte_tokens = {token[0]: id_ for id_, token in enumerate(vocabulary.tokens) if len(token) == 1}

    def check(self, constraint, texts=(), walks=3, steps=80):
        """Whether the fast path took the constraint. It is followed along the texts, and at random."""
        ours = _outcome(self.fast, constraint)
        if ours is None:
            return False
        theirs = _outcome(self.general, constraint)
        if isinstance(ours, str) or isinstance(theirs, str):
            assert ours == theirs, f"{ours} is not {theirs}"
            return True
        assert _notes(ours) == _notes(theirs), f"{_notes(ours)} is not {_notes(theirs)}"
        for text in texts:
            tokens = iter(self.vocabulary.encode(text.encode(errors="replace")))
            self._follow(ours, theirs, lambda _, tokens=tokens: next(tokens, None))
        rng = random.Random(0)
        for _ in range(walks):
            self._follow(ours, theirs, lambda matcher: self._draw(matcher, rng), steps)
        return True

    def _follow(self, ours, theirs, next_token, steps=10**9):
        matchers, written = (ours.continuation_matcher(), theirs.continuation_matcher()), []
        for _ in range(steps):
            for row, matcher in enumerate(matchers):
                matcher.fill_bitmask(self._rows, row)
            self.masks += 1
            assert self._rows[0].tobytes() == self._rows[1].tobytes(), (
                f"masks differ after {b''.join(written)}"
            )
            token = next_token(matchers[1])
            if token is None:
                return
            written.append(self.vocabulary.tokens[token])
            taken = [matcher.accept_token(token) for matcher in matchers]
            assert taken[0] == taken[1], f"only one takes {b''.join(written)}"
            if not taken[0]:
                return

    def _draw(self, matcher, rng):
        """A token of one byte. Where almost any fits, a walk would otherwise never get any further."""
        options = [byte for byte in matcher.next_bytes() if byte in self._byte_tokens]
        if rng.random() < 0.9:
            options = [byte for byte in options if not chr(byte).isspace()] or options
        if len(options) > 10 and rng.random() < 0.5:
            options = [byte for byte in options if byte in PUNCTUATION] or options
        return self._byte_tokens[rng.choice(options)] if options else None


def _outcome(compile_constraint, constraint):
    try:
        return compile_constraint(constraint)
    except ost.ConstraintError as error:
        return f"{type(error).__name__}: {error}"


def _notes(compiled):
    return sorted((str(note), type(note).__name__) for note in compiled.notes)


def of_readers(vocabulary, limits=None):
    """The schema reader in C++ against the one in Python."""
    compiler = Compiler(vocabulary, limits or ost.Limits())

    def fast(schema):
        return compiler.compile(schema) if compiler.skeletons.compile(schema) else None

    return Comparison(vocabulary, fast, compiler.compile_in_full)


def of_tiers(vocabulary):
    """The JSON tier against the general engine."""
    return Comparison(vocabulary, *(new_backend(vocabulary, engine).compile for engine in ENGINES))


COMPARISONS = {"reader": of_readers, "tier": of_tiers}


def main():
    from benchmarks.inputs import load_tokenizer

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", choices=COMPARISONS, help="the fast path")
    parser.add_argument("corpus")
    parser.add_argument("--tokenizer", default="llama3")
    parser.add_argument("--key-orders", nargs="+", choices=KEY_ORDERS, default=KEY_ORDERS)
    parser.add_argument("--every", type=int, default=1, help="take every Nth case")
    parser.add_argument("--first", type=int, default=0, help="the case to start at")
    parser.add_argument("--walks", type=int, default=1, help="random walks for each schema")
    args = parser.parse_args()
    comparison = COMPARISONS[args.path](ost.Vocabulary.from_tokenizer(load_tokenizer(args.tokenizer)))
    counts = Counter()
    with lzma.open(args.corpus, "rt", encoding="utf-8") as lines:
        for case in map(json.loads, islice(lines, args.first, None, args.every)):
            text, texts = json.dumps(case["constraint"]), case["accept"] + case["reject"]
            for key_order in args.key_orders:
                try:
                    is_taken = comparison.check(ost.JsonSchema(text, key_order=key_order), texts, args.walks)
                    counts["the same" if is_taken else "left to the general path"] += 1
                except (AssertionError, ost.MatcherError) as error:
                    counts["different"] += 1
                    print(f"{case['id']}, {key_order}: {str(error)[:150]} ... {str(error)[-150:]}")
    print(f"{dict(counts)}, in {comparison.masks:,} masks")
    raise SystemExit(counts["different"] > 0)


if __name__ == "__main__":
    main()
