import pytest
from outlines_structured.backends.native import NativeBackend

import outlines_structured as ost
from outlines_structured.conformance._texts import accepts, new_vocabulary

SET = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}


@pytest.fixture
def refusing_native(monkeypatch):
    def refuse(self, constraint):
        raise ost.ConstraintError("native's own reason")

    monkeypatch.setattr(NativeBackend, "compile", refuse)


def test_is_the_native_backend_with_its_options(tmp_path):
    backend = ost.get_backend("auto", new_vocabulary(), cache_dir=tmp_path / "cache")
    compiled = backend.compile(ost.Regex("ab+"))
    assert type(compiled) is type(ost.get_backend("native", new_vocabulary()).compile(ost.Regex("a")))
    compiled.save(tmp_path / "grammar")
    assert accepts(backend.load(tmp_path / "grammar"), b"abb")


def test_another_backend_enforces_what_native_refuses(refusing_native):
    compiled = ost.get_backend("auto", new_vocabulary()).compile(ost.Regex("ab+"))
    assert accepts(compiled, b"abb")
    assert not accepts(compiled, b"a")
    assert "native's own reason" in compiled.notes[-1]


@pytest.mark.parametrize("strict", [True, False])
def test_no_backend_steps_in_to_be_wrong(refusing_native, strict):
    with pytest.raises(ost.ConstraintError, match="native's own reason"):
        ost.get_backend("auto", new_vocabulary()).compile(ost.JsonSchema(SET, strict=strict))


def test_a_limit_holds():
    backend = ost.get_backend("auto", new_vocabulary(), limits=ost.Limits(source_bytes=4))
    with pytest.raises(ost.LimitError):
        backend.compile(ost.Regex("abcdef"))
