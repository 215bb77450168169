"""`jsonschema`, mended where it leaves the standard: it divides floats, and reads patterns with `re`."""

import json
import re
from contextlib import contextmanager
from fractions import Fraction
from functools import cache

import jsonschema
import pytest
from jsonschema import _keywords, _legacy_keywords, _utils
from referencing import Registry

_CHECKED = [
    "date",
    "date-time",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "regex",
    "time",
    "uri",
    "uri-reference",
    "uuid",
]
_FORMATS = jsonschema.FormatChecker(())
_FORMATS.checkers = {name: jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers[name] for name in _CHECKED}
_SPACES = "\\t-\\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_OUTSIDE_A_CLASS = {"$": r"\Z", ".": "[^\n\r\u2028\u2029]", r"\s": f"[{_SPACES}]", r"\S": f"[^{_SPACES}]"}
_PIECE = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\(\?<(?=\w)|.", re.DOTALL)


def _python_piece(match):
    piece = match[0]
    if piece[0] == "[":
        return re.sub(r"\\.", lambda escape: _SPACES if escape[0] == r"\s" else escape[0], piece)
    return "(?P<" if piece == "(?<" else _OUTSIDE_A_CLASS.get(piece, piece)


@cache
def _python_regex(pattern):
    return re.compile(_PIECE.sub(_python_piece, pattern), re.ASCII)


class _EcmaRe:
    @staticmethod
    def search(pattern, text):
        return _python_regex(pattern).search(text)


@contextmanager
def ecma_patterns():
    """Within this, `jsonschema` reads patterns as ECMA-262 does."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (_keywords, _legacy_keywords, _utils):
            patch.setattr(module, "re", _EcmaRe)
        yield


class _Float(float):
    """Remembers its digits, and is divided by them."""

    def __new__(cls, text):
        number = super().__new__(cls, text)
        number.text = text
        return number


def _exact(number):
    """A free number may have any exponent. One far past every double is as good as another."""
    digits, _, exponent = getattr(number, "text", repr(number)).lower().partition("e")
    return Fraction(digits) * Fraction(10) ** max(-999, min(int(exponent or 0), 999))


def _multiple_of(validator, step, instance, schema):
    if validator.is_type(instance, "number") and _exact(instance) % _exact(step):
        yield jsonschema.ValidationError(f"{instance} is not a multiple of {step}")


def _without_repeats(pairs):
    assert len(dict(pairs)) == len(pairs), f"a key repeats in {pairs}"
    return dict(pairs)


def load(text):
    return json.loads(text, parse_float=_Float, object_pairs_hook=_without_repeats)


def validator_for(schema):
    """A schema with no `$schema` is read as 2020-12 with the spellings of the older drafts added."""
    draft = jsonschema.validators.validator_for(schema, default=None)
    keywords = {"multipleOf": _multiple_of}
    if draft is None:
        draft = jsonschema.Draft202012Validator
        older, items = jsonschema.Draft7Validator.VALIDATORS, draft.VALIDATORS["items"]
        keywords["dependencies"] = older["dependencies"]
        keywords["additionalItems"] = older["additionalItems"]
        keywords["items"] = lambda *call: (older["items"] if isinstance(call[1], list) else items)(*call)
    if isinstance(schema, dict):
        # Or a reference to the root would switch back to the unmended class.
        schema = {key: value for key, value in schema.items() if key != "$schema"}
    return jsonschema.validators.extend(draft, keywords)(schema, format_checker=_FORMATS, registry=Registry())
