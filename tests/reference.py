"""Naive matchers that share no code with the library, and a walk that compares whole masks with them.

A reference answers two questions about bytes: `accepts` (is this a sentence?) and `can_finish` (does
this begin one?). `EarleyReference` answers both exactly. The others ask an outside oracle (`re`, `lark`,
`jsonschema`) and search for an ending, so their "cannot finish" only means that they found none. Where
the engine then allows the token, it has to name an ending, and the oracle has the last word on that.
"""

import codecs
import json
import re
from functools import cache
from itertools import product

import jsonschema

import outlines_structured as ost

from .helpers import allowed_tokens


def decoded(data):
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


class EarleyReference:
    """The textbook recogniser, a byte at a time, over the rules of `samples.random_rules`."""

    def __init__(self, rules, start="r0"):
        self.productions = set()
        for name, tree in rules.items():
            self.productions.add((name, (self._symbol(tree),)))
        self.productions.add(("start", (start,)))
        finishing = set(range(256))
        while new := {head for head, body in self.productions if finishing.issuperset(body)} - finishing:
            finishing |= new
        self.productions = {(head, body) for head, body in self.productions if finishing.issuperset(body)}
        self.is_empty = "start" not in finishing
        self.chart = cache(self._chart)

    def _symbol(self, tree):
        name = repr(tree)
        match tree:
            case "rule", rule:
                return rule
            case "leaf", value:
                bodies = [text.encode() for text in ([value] if isinstance(value, str) else value)]
            case "seq", items:
                bodies = [map(self._symbol, items)]
            case "alt", items:
                bodies = [[self._symbol(item)] for item in items]
            case "repeat", item, least, None:
                bodies = [[self._symbol(item)] * least, [name, self._symbol(item)]]
            case "repeat", item, least, most:
                bodies = [[self._symbol(item)] * count for count in range(least, most + 1)]
        self.productions.update((name, tuple(body)) for body in bodies)
        return name

    def _chart(self, data):
        """The items after `data`, each as (head, the symbols still to come, the length at its origin)."""
        here = len(data)
        if data:
            items = {
                (head, rest[1:], at) for head, rest, at in self.chart(data[:-1]) if rest[:1] == (data[-1],)
            }
        else:
            items = {(head, body, 0) for head, body in self.productions if head == "start"}
        while True:
            wanted = {rest[0] for _, rest, _ in items if rest}
            new = {(head, body, here) for head, body in self.productions if head in wanted}
            for done, origin in {(head, at) for head, rest, at in items if not rest}:
                waiting = items if origin == here else self.chart(data[:origin])
                new |= {(head, rest[1:], at) for head, rest, at in waiting if rest[:1] == (done,)}
            if new <= items:
                return items
            items |= new

    def accepts(self, data):
        return ("start", (), 0) in self.chart(data)

    def can_finish(self, data):
        return bool(self.chart(data))


class ListedReference:
    """Asks `oracle` about each of the candidate texts."""

    def __init__(self, oracle, candidates):
        self.oracle = oracle
        sentences = [text.encode() for text in candidates if oracle(text)]
        self.prefixes = {sentence[:length] for sentence in sentences for length in range(len(sentence) + 1)}
        self.is_empty = not sentences

    def accepts(self, data):
        return decoded(data) is not None and bool(self.oracle(decoded(data)))

    def can_finish(self, data):
        return data in self.prefixes


class JsonReference:
    """Tries to end the open character, the open token and the open brackets, in a few ways each."""

    _CHARACTER_ENDS = ("", "n", "0", "1", "00", "01", "061", "0061", "dc00", "c00", "udc00", "\\udc00")
    _TOKEN_ENDS = ("", "0", "1", ":0", '"":0', '"z":0', '""', '"z"', "rue", "ue", "e", "ull", "ll", "l")
    _STRING_ENDS = ('"', 'z"', '":0', 'z":0')

    def __init__(self, schema):
        self.validator = jsonschema.Draft202012Validator(schema)
        self.can_finish = cache(self._can_finish)

    def accepts(self, data):
        try:
            value = json.loads(data.decode(), object_pairs_hook=_without_repeats)
            json.dumps(value, ensure_ascii=False).encode()  # fails on a lone surrogate
        except ValueError:
            return False
        return data == data.strip() and self.validator.is_valid(value)

    def _can_finish(self, data):
        if not self._is_utf8_so_far(data):
            return False
        if decoded(data) is None:
            return any(self.can_finish(data + bytes([byte])) for byte in (0x80, 0xA9, 0xBF))
        outside = re.sub(r'"(?:[^"\\]|\\.)*"', "", data.decode(), flags=re.DOTALL)
        outside, quote, _ = outside.partition('"')
        closers = ""
        for char in outside:
            closers = {"{": "}" + closers, "[": "]" + closers, "}": closers[1:], "]": closers[1:]}.get(
                char, closers
            )
        in_escape = b"\\" in data[-11:]
        ends = product(self._CHARACTER_ENDS if in_escape else [""], self._STRING_ENDS)
        ends = map("".join, ends) if quote else self._TOKEN_ENDS
        return any(self.accepts(data + (end + closers).encode()) for end in ends)

    @staticmethod
    def _is_utf8_so_far(data):
        try:
            codecs.getincrementaldecoder("utf-8")().decode(data)
        except UnicodeDecodeError:
            return False
        return True


def _without_repeats(pairs):
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a key repeats")
    return dict(pairs)


def keeps_key_order(keys, schema, key_order):
    """Whether a flat object's keys come as `key_order` demands. Its required keys must all be declared."""
    declared = list(schema["properties"])
    required = [key for key in declared if key in schema.get("required", ())]
    ordered = {"schema": declared, "required": required, "any": []}[key_order]
    places = [
        ordered.index(key) if key in ordered else len(ordered)
        for key in keys
        if key in ordered or key not in declared
    ]
    return places == sorted(places)


def small_vocabulary(alphabet, pieces, rng):
    """Every byte of the alphabet, and random stretches of the pieces, which may cut a character in two."""
    tokens = {bytes([byte]) for byte in alphabet.encode()}
    for _ in range(24):
        data = "".join(rng.choices(pieces, k=3)).encode()
        start = rng.choice([0, 0, rng.randrange(len(data))])
        tokens.add(data[start : start + rng.randint(2, 5)])
    return ost.Vocabulary([*sorted(tokens), b"", None, None], len(tokens) + 2)


def expected_tokens(reference, vocabulary, data):
    tokens = {
        id for id, token in enumerate(vocabulary.tokens) if token and reference.can_finish(data + token)
    }
    return tokens | set(vocabulary.eos_token_ids if reference.accepts(data) else ())


def assert_mask(matcher, vocabulary, reference, data):
    """Checks the whole mask after `data`, and `accept_token` for every token. Returns the allowed ones."""
    allowed, expected = allowed_tokens(matcher, vocabulary), expected_tokens(reference, vocabulary, data)
    withheld = [vocabulary.tokens[id] for id in expected - allowed]
    assert not withheld, f"after {data!r} the mask lacks {withheld}"
    assert matcher.is_complete == reference.accepts(data), f"after {data!r}"
    for id, token in enumerate(vocabulary.tokens):
        accepted = matcher.accept_token(id)
        assert accepted == (id in allowed), f"after {data!r} the mask and accept_token differ on {token!r}"
        if accepted and id not in expected:
            assert token, f"after {data!r} the mask allows the special token {id}"
            ending = matcher.completion()
            assert reference.accepts(data + token + ending), (
                f"after {data!r} {token!r} leads only to {ending!r}"
            )
        matcher.rollback(int(accepted))
    return allowed


def compare_masks(compiled, vocabulary, reference, rng, *, walks=4, steps=6, prefix=b""):
    """Checks the masks along random walks from `prefix`, which go back or fork now and then."""
    for _ in range(walks):
        matcher, history = compiled.matcher(), [bytes([byte]) for byte in prefix]
        assert all(matcher.accept_token(vocabulary.tokens.index(byte)) for byte in history), prefix
        for _ in range(steps):
            allowed = assert_mask(matcher, vocabulary, reference, b"".join(history))
            choices = sorted(allowed - set(vocabulary.eos_token_ids))
            if history and (not choices or rng.random() < 0.1):
                matcher.rollback(1)
                history.pop()
            elif choices:
                matcher = matcher.fork() if rng.random() < 0.2 else matcher
                id = rng.choice(choices)
                assert matcher.accept_token(id)
                history.append(vocabulary.tokens[id])


def random_sentence(compiled, vocabulary, rng, steps):
    """Follows the masks for some steps, and then the engine's own way to finish."""
    matcher, data = compiled.matcher(), b""
    for _ in range(steps):
        choices = sorted(allowed_tokens(matcher, vocabulary) - set(vocabulary.eos_token_ids))
        if not choices:
            break
        id = rng.choice(choices)
        assert matcher.accept_token(id)
        data += vocabulary.tokens[id]
    return (data + matcher.completion()).decode()
