import pytest

import outlines_structured as ost
from outlines_structured.conformance._texts import accepts, new_vocabulary


def test_is_the_native_backend_with_its_options(tmp_path):
    backend = ost.get_backend("auto", new_vocabulary(), cache_dir=tmp_path / "cache")
    compiled = backend.compile(ost.Regex("ab+"))
    [cached] = (tmp_path / "cache").iterdir()
    assert compiled.stats.precomputed_bytes > 0
    loaded = backend.load(cached)
    assert accepts(loaded, b"abb") and not accepts(loaded, b"a")


def test_refuses_what_native_refuses_in_its_words():
    errors = []
    for name in ("auto", "native"):
        with pytest.raises(ost.ConstraintError, match="empty") as caught:
            ost.get_backend(name, new_vocabulary()).compile(ost.Regex("a(?!b)b"))
        errors.append(str(caught.value))
    assert errors[0] == errors[1]


def test_a_limit_holds():
    backend = ost.get_backend("auto", new_vocabulary(), limits=ost.Limits(source_bytes=4))
    with pytest.raises(ost.LimitError):
        backend.compile(ost.Regex("abcdef"))
