"""Asks a grammar over single bytes about texts, and samples texts from its masks."""

import json

import numpy as np

from ..helpers import fits, tokens_in

END = 256
_EAGER = b'"]},'
_BLANKS = b" \t\r\n"
_LIKELY = b"abc012-.{[tfn"


class Language:
    def __init__(self, compiled):
        self.compiled = compiled
        self.notes = "\n".join(compiled.notes)

    def __contains__(self, text):
        return fits(self.compiled, text)

    def has(self, value):
        return json.dumps(value, ensure_ascii=False) in self

    def walk(self, random, length=120):
        """A random sentence. An empty mask, or a text that cannot be finished, fails the test."""
        matcher, text = self.compiled.matcher(), bytearray()
        bitmask = np.zeros((1, 9), np.int32)
        while len(text) < length:
            matcher.fill_bitmask(bitmask)
            allowed = sorted(tokens_in(bitmask[0]))
            token = _pick(random, allowed)
            assert matcher.accept_token(token), bytes(text)
            if token == END:
                return text.decode()
            text.append(token)
        ending = matcher.completion()
        assert all(map(matcher.accept_token, ending)) and matcher.is_complete, bytes(text)
        return (text + ending).decode()


def _pick(random, allowed):
    """Favours short values from a small alphabet, so that keys and items collide, and avoids blanks."""
    roll = random.random()
    if roll < 0.95:
        favourites = _EAGER if roll < 0.3 else _LIKELY if roll < 0.6 else ()
        plain = [token for token in allowed if token == END or (token < 128 and token not in _BLANKS)]
        allowed = [token for token in plain if token != END and token in favourites] or plain or allowed
    return random.choice(allowed)
