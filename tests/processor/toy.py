"""A backend with no engine, as a third party might write one, and helpers to read masks."""

import weakref

import numpy as np
import regex

import outlines_structured as ost

A, B, C, AB, EOS, PAD = range(6)
VOCABULARY = ost.Vocabulary([b"a", b"b", b"c", b"ab", None, None], EOS)


def expected(pattern, output, vocabulary=VOCABULARY):
    """The ids that may follow `output`, by partial matching. None if `output` breaks the pattern."""
    text = b""
    for id_ in output:
        if id_ in vocabulary.eos_token_ids:
            return set(vocabulary.eos_token_ids) if regex.fullmatch(pattern.encode(), text) else None
        text += vocabulary.tokens[id_]
        if not vocabulary.tokens[id_] or not regex.fullmatch(pattern.encode(), text, partial=True):
            return None
    ids = set(vocabulary.eos_token_ids) if regex.fullmatch(pattern.encode(), text) else set()
    for id_, token in enumerate(vocabulary.tokens):
        if token and regex.fullmatch(pattern.encode(), text + token, partial=True):
            ids.add(id_)
    return ids


def allowed(processor, *rows, width=VOCABULARY.vocab_size):
    """For each row, the ids that one call leaves finite."""
    logits = processor(np.array(rows), np.ones((len(rows), width), np.float32))
    return [set(np.flatnonzero(np.isfinite(row)).tolist()) for row in logits]


class ToyBackend(ost.BaseBackend):
    def __init__(self, vocabulary=VOCABULARY):
        super().__init__(vocabulary)
        self.live_matchers = weakref.WeakSet()
        self.moves = 0

    def compile(self, constraint):
        return ToyGrammar(self, constraint.pattern)


class ToyGrammar(ost.CompiledGrammar):
    def __init__(self, backend, pattern):
        self.backend, self.pattern = backend, pattern

    def matcher(self):
        return ToyMatcher(self.backend, self.pattern, [])


class ToyMatcher(ost.Matcher):
    def __init__(self, backend, pattern, output):
        self.backend, self.pattern, self.output = backend, pattern, output
        backend.live_matchers.add(self)

    def next_ids(self):
        return expected(self.pattern, self.output, self.backend.vocabulary)

    def fill_bitmask(self, bitmask, row=0):
        bits = np.zeros(bitmask.shape[1] * 32, bool)
        bits[list(self.next_ids())] = True
        bitmask[row] = np.packbits(bits, bitorder="little").view(np.int32)

    def accept_token(self, token_id):
        self.backend.moves += 1
        if token_id not in self.next_ids():
            return False
        self.output.append(token_id)
        return True

    def rollback(self, count):
        assert count <= len(self.output)
        self.backend.moves += count
        del self.output[len(self.output) - count :]

    def fork(self):
        return ToyMatcher(self.backend, self.pattern, list(self.output))

    def reset(self):
        self.output = []

    @property
    def is_complete(self):
        return self.backend.vocabulary.eos_token_ids[0] in self.next_ids()

    @property
    def is_terminated(self):
        return bool(self.output) and self.output[-1] in self.backend.vocabulary.eos_token_ids
