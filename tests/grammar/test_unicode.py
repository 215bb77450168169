"""The short ways to Unicode's classes, against a scan of every character."""

import re
import unicodedata

import pytest

from outlines_structured.characters import charset, unicode

EVERYTHING = "".join(map(chr, range(0x110000)))


def found_by_re(regex):
    return tuple((run.start(), run.end() - 1) for run in re.finditer(regex + "+", EVERYTHING))


@pytest.mark.parametrize("letter", "dsw")
def test_a_shorthand(letter):
    assert unicode.shorthand(letter, False) == found_by_re("\\" + letter)


@pytest.mark.parametrize("letters", ["az", "ii", "KK", "ss", "@a"])
def test_ascii_in_either_case(letters):
    chars = (tuple(letters.encode()),)
    assert unicode.ascii_ignoring_case(chars, False) == found_by_re("(?i)[{}-{}]".format(*letters))


def test_the_categories_beyond_the_first_planes():
    beyond = EVERYTHING[0x40000:]
    for name in ("Cf", "Co", "Mn"):
        expected = charset.of(char for char in beyond if unicodedata.category(char) == name)
        assert charset.subtract(unicode.property_chars(name), ((0, 0x3FFFF),)) == expected
