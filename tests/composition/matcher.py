"""A trivial matcher for nests of parts. It shares no code with the library.

A *thread* is one way to split the text so far: the tuple of what is still to be matched. A state is the set
of threads that can finish.
"""

import codecs
import re
from functools import cache
from re import _parser
from typing import NamedTuple

import outlines_structured as ost

from .nests import ALPHABET, BRACKETS, LEAVES, SPECIAL, VOCABULARY

ENDED = frozenset([("ended",)])


class Free(NamedTuple):
    until: str | None
    excludes: tuple
    tokens_left: int | None
    text: str = ""
    """Its end, as far as that begins a marker."""
    open_character: bytes = b""
    is_counted: bool = False
    """Whether the token that is being read has been counted."""

    def may_end(self):
        is_first = self.until is None or (self.text + self.until).find(self.until) == len(self.text)
        return is_first and not self.open_character

    def after(self, byte):
        left = self.tokens_left if self.is_counted or self.tokens_left is None else self.tokens_left - 1
        try:
            data = self.open_character + bytes([byte])
            char, used = codecs.utf_8_decode(data)
        except UnicodeDecodeError:
            return None
        text = self.text + char
        banned = [*self.excludes, *filter(None, [self.until])]
        if left == -1 or any(one in text for one in banned):
            return None
        while text and not any(one.startswith(text) for one in banned):
            text = text[1:]
        return Free(self.until, self.excludes, left, text, data[used:], True)

    def can_finish(self, depth=2):
        """With tokens of one byte."""
        longer = (self._replace(is_counted=False).after(byte) for byte in ALPHABET.encode())
        return self.may_end() or (depth and any(free and free.can_finish(depth - 1) for free in longer))


def _text(text):
    return ("all", tuple(("byte", byte) for byte in text.encode()))


def _literal(text):
    pieces = re.split(f"({'|'.join(SPECIAL)})", text)
    either = {name: ("any", (("token", id), _text(name))) for name, id in SPECIAL.items()}
    return ("all", tuple(either.get(piece) or _text(piece) for piece in pieces))


def _regex(items):
    def one(kind, value):
        match str(kind):
            case "LITERAL":
                return _text(chr(value))
            case "IN":
                return ("any", tuple(one(*item) for item in value))
            case "BRANCH":
                return ("any", tuple(map(_regex, value[1])))
            case "SUBPATTERN":
                return _regex(value[3])
        least, most, item = value
        return ("repeat", _regex(item), least, None if most == _parser.MAXREPEAT else most)

    return ("all", tuple(one(*item) for item in items))


@cache
def _meaning(part):
    match part:
        case str():
            return _literal(part)
        case ost.Token(token):
            named = token if isinstance(token, int) else SPECIAL.get(token)
            return ("token", VOCABULARY.tokens.index(token.encode()) if named is None else named)
        case ost.FreeText(until, excludes, max_tokens):
            return ("all", (("free", Free(until, excludes, max_tokens)), _literal(until or "")))
        case ost.Concat(parts) | ost.OneOf(parts):
            return ("all" if isinstance(part, ost.Concat) else "any", tuple(("part", one) for one in parts))
        case ost.Repeat(item, least, most, separator):
            later = ("all", (("part", separator), ("part", item)))
            some = ("all", (("part", item), ("repeat", later, max(least - 1, 0), most and most - 1)))
            return ("repeat", some, min(least, 1), 0 if most == 0 else 1)
    if part == BRACKETS:
        return ("any", (("all", (_text("["), ("part", part), _text("]"))), _text("a"), _text("")))
    return _regex(_parser.parse(LEAVES[part]))


@cache
def _closure(thread):
    """The threads that read something next, and the empty one if the text may end."""
    seen, pending, found = set(), [thread], set()
    while pending:
        thread = pending.pop()
        if thread in seen:
            continue
        seen.add(thread)
        rest = thread[1:]
        match thread[0] if thread else None:
            case "part", part:
                pending.append((_meaning(part), *rest))
            case "all", items:
                pending.append((*items, *rest))
            case "any", items:
                pending += [(item, *rest) for item in items]
            case "repeat", item, least, most:
                again = ("repeat", item, max(least - 1, 0), most and most - 1)
                pending += [rest] * (least == 0) + [(item, again, *rest)] * (most != 0)
            case "free", free:
                found.add(thread)
                pending += [rest] * free.may_end()
            case _:
                found.add(thread)
    return frozenset(found)


@cache
def _after_byte(thread, byte):
    match thread[0] if thread else None:
        case "byte", wanted if wanted == byte:
            return _closure(thread[1:])
        case "free", free if longer := free.after(byte):
            return _closure((("free", longer), *thread[1:]))
    return frozenset()


@cache
def _after_token(thread, id):
    threads = {thread} if VOCABULARY.tokens[id] else set()
    for byte in VOCABULARY.tokens[id]:
        threads = {new for old in threads for new in _after_byte(old, byte)}
    if thread[:1] == (("token", id),):
        threads |= _closure(thread[1:])
    kept = set()
    for new in threads:
        if not new or new[0][0] != "free":
            kept.add(new)
        elif new[0][1].can_finish():
            kept.add((("free", new[0][1]._replace(is_counted=False)), *new[1:]))
    return frozenset(kept)


def start(part):
    return _closure((("part", part),))


def is_complete(state):
    return state == ENDED or () in state


def after(state, id):
    """Empty if the token is not allowed."""
    threads = frozenset() if state == ENDED else frozenset().union(*(_after_token(one, id) for one in state))
    if id in VOCABULARY.eos_token_ids:
        return ENDED if is_complete(state) or () in threads else frozenset()
    return threads


@cache
def allowed(state):
    return {id for id in range(VOCABULARY.vocab_size) if after(state, id)}


def forget():
    for function in (_closure, _after_byte, _after_token, allowed):
        function.cache_clear()
