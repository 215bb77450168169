import random

import pytest
from jsonschema import Draft202012Validator

from .oracle import load

EXAMPLES = {
    "date": (
        ["2024-02-29", "2000-02-29", "0001-12-31"],
        ["2023-02-29", "1900-02-29", "2024-02-30", "2024-04-31"],
    ),
    "time": (["23:59:59.5Z", "00:00:00-07:30"], ["24:00:00Z", "12:00:00", "12:00:60Z"]),
    "date-time": (["2024-05-06T07:08:09+02:00"], ["2024-05-06 07:08:09Z", "2024-02-30T07:08:09Z"]),
    "duration": (["P3DT4H", "P5W", "PT9S"], ["P", "PT", "P3H", "P1W1D"]),
    "email": (["a.b+c@d-e.org", '"a b"@[10.0.0.1]'], ["a..b@c.org", "a@", "a b@c.org"]),
    "idn-email": (["a@b.org"], ["ab.org"]),
    "hostname": (["a-1.b", "x" * 63], ["-a", "a..b", "x" * 64, "xn--a", "a." * 127 + "a"]),
    "idn-hostname": (["a-1.b"], ["ab--c"]),
    "ipv4": (["0.10.200.255"], ["1.2.3", "1.2.3.256", "01.2.3.4"]),
    "ipv6": (["::", "1::2:3", "::ffff:1.2.3.4", "1:2:3:4:5:6:7::"], ["1::2::3", "1:2:3:4:5:6:7", "12345::"]),
    "uri": (["https://u@h:1/p?q#f", "urn:a:b", "a://[::1]"], ["/p", "a:b c", "a:%G0", "a:é"]),
    "uri-reference": (["", "../p", "//h", "a:b", "#f"], ["1:b", "a\\b"]),
    "iri": (["https://é.fr/日本"], ["é", "a: b"]),
    "iri-reference": (["é/ü"], ["a b"]),
    "uri-template": (["/a/{b}{?c,d*}"], ["/a/{b", "{}"]),
    "uuid": (["123e4567-E89B-12d3-a456-426614174000"], ["123e4567e89b12d3a456426614174000"]),
    "json-pointer": (["", "/a~0/~1"], ["a", "/~2"]),
    "relative-json-pointer": (["0#", "12/a"], ["01", "/a"]),
    "regex": ([r"^[a-z0-9_-]+(\.\d{1,3}|x?)*$"], ["(", "[z-a]", "a{3,1}", "*a", "a**"]),
}
# The checker for durations overflows, that for relative pointers refuses 101, and those for IRIs are slow.
CHECKED = sorted(set(EXAMPLES) - {"duration", "iri", "iri-reference", "relative-json-pointer"})


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples(language, name):
    valid, invalid = EXAMPLES[name]
    compiled = language({"type": "string", "format": name})
    assert list(filter(compiled.has, valid + invalid)) == valid


@pytest.mark.filterwarnings("ignore:Possible:FutureWarning")
@pytest.mark.parametrize("name", CHECKED)
def test_random_strings_pass_an_independent_checker(language, name):
    compiled, rng = language({"type": "string", "format": name}), random.Random(0)
    assert name in Draft202012Validator.FORMAT_CHECKER.checkers
    for _ in range(40):
        Draft202012Validator.FORMAT_CHECKER.check(load(compiled.walk(rng, 60)), name)


def test_a_narrowed_format_is_noted_and_its_negation_stays_outside_the_whole_format(language):
    compiled = language({"type": "string", "not": {"format": "time"}})
    assert "leap seconds" in compiled.notes
    assert list(filter(compiled.has, ["noon", "12:00:00Z", "23:59:60Z"])) == ["noon"]


def test_an_unknown_format_is_a_note(language):
    compiled = language({"properties": {"n": {"format": "shoe-size"}}})
    assert compiled.has({"n": "anything"})
    assert "#/properties/n/format" in compiled.notes
