"""The one cache of compiled grammars."""

from dataclasses import dataclass

import pytest

import outlines_structured as ost
from outlines_structured.constraints import Shorthand

from ..processor.toy import ToyBackend


@dataclass(frozen=True)
class Twice(Shorthand):
    part: ost.Constraint

    def expand(self):
        return ost.Concat(self.part, self.part)


@pytest.mark.parametrize("name", ["native", "auto", "xgrammar", "regex"])
def test_an_equal_constraint_is_compiled_once(byte_vocabulary, name):
    backend = ost.get_backend(name, byte_vocabulary)
    first = backend.compile(ost.JsonSchema({"type": "integer"}))
    assert backend.compile(ost.JsonSchema({"type": "integer"})) is first
    assert backend.compile(ost.JsonSchema({"type": "integer"}, whitespace="compact")) is not first
    without = ost.get_backend(name, byte_vocabulary, limits=ost.Limits(cache_bytes=0))
    assert without.compile(ost.Regex("a")) is not without.compile(ost.Regex("a"))


def test_the_processors_of_any_backend_share_a_compile():
    class Counting(ToyBackend):
        def compile(self, constraint):
            patterns.append(constraint.pattern)
            return super().compile(constraint)

    backend, patterns = Counting(), []
    for pattern, marker in [("a", None), ("b", None), ("a", None), ("a", "c")]:
        backend.get_regex_logits_processor(pattern, start_after=marker)
    assert patterns == ["a", "b"]


@pytest.mark.parametrize("limits", [{}, {"cache_bytes": 4096}])
def test_the_least_recently_used_goes(byte_vocabulary, limits):
    backend = ost.get_backend("native", byte_vocabulary, limits=ost.Limits(**limits))
    used, unused = backend.compile(ost.Regex("a")), backend.compile(ost.Regex("b"))
    for number in range(50 if limits else 300):
        backend.compile(ost.Choice([str(number)]))
        assert backend.compile(ost.Regex("a")) is used
    assert backend.compile(ost.Regex("b")) is not unused


@pytest.mark.parametrize("name", ["native", "cache_dir", "xgrammar"])
@pytest.mark.parametrize("around", [lambda it: it, lambda it: ost.OneOf("!", ost.Repeat(it)), Twice])
def test_an_imported_file_is_read_again(byte_vocabulary, tmp_path, name, around):
    options = {"cache_dir": tmp_path / "cache"} if name == "cache_dir" else {}
    backend = ost.get_backend("native" if options else name, byte_vocabulary, **options)
    for letter in "ab":
        (tmp_path / "letters.lark").write_text(f'A: "{letter}"')
        grammar = ost.Lark("start: A\n%import letters.A", import_paths=[tmp_path])
        assert backend.compile(around(grammar)).matcher().accept_token(ord(letter))


@pytest.mark.parametrize("wrong", [5, "a", None])
def test_what_is_no_constraint_is_refused(byte_vocabulary, wrong):
    with pytest.raises(ost.ConstraintError, match="JSON"):
        ost.get_backend("native", byte_vocabulary).get_logits_processor(wrong, start_after="!")
