"""`precompute`, `save`, `load` and `cache_dir`."""

import hashlib
import os
import random
from array import array
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
from outlines_structured.backends.native import saved
from outlines_structured.backends.native.build_name import build_name

import outlines_structured as ost
from outlines_structured.cli import main

from ..conftest import SMOLLM
from ..helpers import feed
from ..pitfalls import PITFALLS, constraint_of
from . import helpers
from .helpers import ARITHMETIC, masks_along, spanning_vocabulary

VOCABULARY = spanning_vocabulary()
RECORD = ost.JsonSchema(
    {
        "type": "object",
        "properties": {"a": {"type": "string"}, "b": {"type": "array", "items": {"type": "integer"}}},
        "additionalProperties": False,
    }
)
FORMAT_1 = Path(__file__).parents[1] / "data" / "saved-format-1"


def new_backend(engine="general", **options):
    """Only the general engine has something to precompute."""
    return helpers.new_backend(VOCABULARY, engine, **options)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "grammar.ostg"


def test_a_loaded_grammar_has_the_same_masks(path):
    writer, reader, plain = new_backend("tier"), new_backend("tier"), new_backend()
    for case in PITFALLS:
        compiled = writer.compile(constraint_of(case))
        compiled.save(path)
        loaded, lazy = reader.load(path), plain.compile(constraint_of(case))
        assert loaded.notes == compiled.notes
        for text in [*case["reject"][::-1], *case["accept"]]:
            expected = masks_along(lazy, VOCABULARY, text[:200])
            assert np.array_equal(masks_along(loaded, VOCABULARY, text[:200]), expected), case["id"]


def test_a_complete_classifier_never_misses(path):
    compiled = new_backend().compile(RECORD)
    built = compiled.precompute(max_seconds=60)
    assert built.complete and built.entries > 0 and built.bytes == compiled.stats.precomputed_bytes
    compiled.save(path)
    lazy = new_backend().compile(RECORD)
    for grammar in (compiled, new_backend().load(path), lazy):
        assert masks_along(grammar, VOCABULARY, '{"a": "é\\n", "b": [12, 1 ,-3]}')[-1][-1]
        assert (grammar.stats.misses > 0) == (grammar is lazy)


def test_a_recursive_grammar_is_precomputed_in_part(path):
    compiled, lazy = new_backend().compile(ARITHMETIC), new_backend().compile(ARITHMETIC)
    built = compiled.precompute(max_seconds=600, max_bytes=4 << 20)
    assert not built.complete and 0 < built.bytes <= 4 << 20
    compiled.save(path)
    loaded = new_backend().load(path)
    text = "f(1, (x +2)*(y)) + if a then ((((((((1))))))))"
    assert np.array_equal(masks_along(loaded, VOCABULARY, text), masks_along(lazy, VOCABULARY, text))
    assert loaded.stats.misses < lazy.stats.misses / 2


@pytest.mark.parametrize("engine", helpers.ENGINES)
@pytest.mark.parametrize("is_same_build", [True, False])
def test_the_gain_of_examples_survives_saving_and_their_words_do_not(
    path, monkeypatch, engine, is_same_build
):
    code = {"type": "string", "pattern": "^[a-f]{3}-[0-9]+$"}
    schema = ost.JsonSchema({"type": "array", "items": {"properties": {"code": code, "name": {}}}})
    text = '[{"code": "abc-12345", "name": "Müller Lüdenscheidt"}]'
    compiled = new_backend(engine).compile(schema)
    assert compiled.precompute(examples=[text, "[1 1 does not fit"]).entries > 0
    compiled.save(path)
    assert not any(word in path.read_bytes() for word in (b"abc-", b"12345", b"ller", b"u00fc", b"scheidt"))
    if not is_same_build:
        monkeypatch.setattr(saved, "build_name", lambda: "a later one")
    grammars = compiled, new_backend(engine).load(path), new_backend(engine).compile(schema)
    for grammar in grammars:
        assert masks_along(grammar, VOCABULARY, text)[-1][-1]
    ahead, loaded, lazy = (grammar.stats.misses for grammar in grammars)
    assert ahead == 0 and loaded < lazy / 4


@pytest.mark.parametrize("budget", [{"max_seconds": 0}, {"max_bytes": 0}])
def test_nothing_is_precomputed_without_a_budget(budget):
    built = new_backend().compile(ARITHMETIC).precompute(examples=["a + 1"], **budget)
    assert built.entries == 0 and not built.complete


def test_progress_is_reported_and_can_stop_the_work():
    def stop(seconds):
        raise KeyboardInterrupt(seconds)

    compiled = new_backend().compile(ost.Regex("(a|b)*a(a|b){40}"))
    with pytest.raises(KeyboardInterrupt):
        compiled.precompute(max_seconds=600, max_bytes=1 << 40, progress=stop)
    assert feed(compiled.matcher(), "abab")


def test_any_damage_is_reported(path):
    new_backend().compile(RECORD).save(path)
    data = path.read_bytes()
    flips = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in range(0, len(data), 7)]
    backend = new_backend()
    for damaged in [b"", b"{}", data[:9], data[:-1], data + b"\n", *flips]:
        path.write_bytes(damaged)
        with pytest.raises(ost.SavedGrammarError, match=r"grammar\.ostg is (damaged|not a saved grammar)"):
            backend.load(path)


@pytest.mark.parametrize("engine", helpers.ENGINES)
def test_forged_tables_raise_or_run_but_never_crash(path, engine):
    rng, backend, refused = random.Random(0), new_backend(engine, limits=ost.Limits(step_work=100_000)), 0
    for constraint, text in [(RECORD, '{"a": "x", "b": [1]}'), (ARITHMETIC, "f(1 +x)")]:
        compiled = backend.compile(constraint)
        for _ in range(400):
            words = array("I", compiled._compiled.dump())
            at = rng.randrange(len(words) // rng.choice([1, 2]))
            words[at] = rng.choice([0, 1, 2**32 - 1, rng.randrange(64), words[at] ^ 1])
            data = saved.encode(constraint, (), compiled._compiler.digest, words.tobytes())
            try:
                matcher = backend._compiler.decode(data, "forged").matcher()
            except (ost.SavedGrammarError, ost.ConstraintError):
                refused += 1
                continue
            with suppress(ost.MatcherError):
                for byte in text.encode():
                    matcher.fill_bitmask(np.zeros((1, 9), np.int32))
                    matcher.accept_token(byte)
    assert 50 < refused < 750


def test_another_tokenizer_is_refused(path, byte_vocabulary):
    new_backend().compile(RECORD).save(path)
    with pytest.raises(ost.SavedGrammarError, match="another tokenizer"):
        ost.get_backend("native", byte_vocabulary).load(path)


def test_a_later_format_asks_for_an_upgrade(path):
    new_backend().compile(RECORD).save(path)
    content = path.read_bytes()[:8] + b"\x03" + path.read_bytes()[9:-32]
    path.write_bytes(content + hashlib.sha256(content).digest())
    with pytest.raises(ost.SavedGrammarError, match=r"format 3.*upgrade"):
        new_backend().load(path)


@pytest.mark.parametrize(
    "name, fits, misfit",
    [
        ("schema", '{"b":1,"a":2}', '{"b": 1,"a":2}'),
        ("object", '{"a": 1}', "[]"),
        ("regex", "12-é", "1-é"),
        ("choice", "no", "maybe"),
        ("lark", "going", "gone"),
        ("gbnf", "((x))", "((x)"),
    ],
)
def test_files_of_format_1_open(byte_vocabulary, name, fits, misfit):
    """These files are never written again. Their tables are another build's, so this also recompiles."""
    compiled = ost.get_backend("native", byte_vocabulary).load(FORMAT_1 / f"{name}.ostg")
    assert masks_along(compiled, byte_vocabulary, fits)[-1][-1]
    matcher = compiled.matcher()
    assert not (feed(matcher, misfit) and matcher.is_complete)


def test_a_failed_save_names_the_file_and_leaves_nothing(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(OSError, match="taken"):
        new_backend().compile(RECORD).save(tmp_path / "taken")
    assert [entry.name for entry in tmp_path.iterdir()] == ["taken"]


def misses_with_cache(folder):
    compiled = new_backend(cache_dir=folder).compile(RECORD)
    assert masks_along(compiled, VOCABULARY, '{"a": "x"}')[-1][-1]
    return compiled.stats.misses


def test_processes_share_a_cache_dir_and_mend_it(tmp_path):
    folder = tmp_path / "new" / "cache"
    with ProcessPoolExecutor(3, get_context("spawn")) as pool:
        assert list(pool.map(misses_with_cache, [folder] * 6)) == [0] * 6
    [file] = folder.iterdir()
    written = file.stat().st_ino
    assert misses_with_cache(folder) == 0 and file.stat().st_ino == written
    file.write_bytes(b"rubbish")
    assert misses_with_cache(folder) == 0
    assert new_backend().load(file).stats.precomputed_bytes > 0


@pytest.mark.parametrize("limit", [{"source_bytes": 20}, {"nesting": 1}, {"compile_work": 10}])
def test_an_entry_of_a_cache_dir_is_no_way_past_a_limit(tmp_path, limit):
    new_backend(cache_dir=tmp_path).compile(RECORD)
    with pytest.raises(ost.LimitError):
        new_backend(cache_dir=tmp_path, limits=ost.Limits(**limit)).compile(RECORD)


def test_a_cache_dir_drops_what_was_used_longest_ago(tmp_path):
    def compile_anew(letter, **limits):
        before = set(tmp_path.iterdir())
        new_backend(cache_dir=tmp_path, limits=ost.Limits(**limits)).compile(ost.Regex(letter))
        return set(tmp_path.iterdir()) - before

    own = tmp_path / "mine.ostg"
    own.write_bytes(bytes(100_000))
    [a], [b] = compile_anew("a"), compile_anew("b")
    for age, file in enumerate([own, a, b]):
        os.utime(file, (age, age))
    assert not compile_anew("a")
    [c] = compile_anew("c", cache_dir_bytes=a.stat().st_size * 5 // 2)
    assert set(tmp_path.iterdir()) == {own, a, c}
    compile_anew("d", cache_dir_bytes=0)
    assert set(tmp_path.iterdir()) == {own}


@pytest.mark.parametrize("changed", ["constraints/texts.py", "characters/unicode.py", "_engine."])
def test_a_cache_dir_serves_nothing_that_other_code_compiled(tmp_path, monkeypatch, changed):
    read_bytes = Path.read_bytes
    new_backend(cache_dir=tmp_path).compile(ost.Regex("a"))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", lambda file: read_bytes(file) + b"#" * (changed in str(file)))
        build_name.cache_clear()
        new_backend(cache_dir=tmp_path).compile(ost.Regex("a"))
    build_name.cache_clear()
    assert len(list(tmp_path.iterdir())) == 2


def test_an_unwritable_cache_dir_only_warns(path):
    path.write_text("a file, not a folder")
    with pytest.warns(UserWarning, match="not cached"):
        assert misses_with_cache(path) == 0


def test_the_command_saves_for_the_loaded_model(path, capsys, smollm_model, smollm_tokenizer):
    assert main(["compile", "--model", SMOLLM, "--regex", "yes|no", "-o", str(path)]) == 0
    output = capsys.readouterr()
    assert "complete" in output.out and "precomputing" in output.err
    backend = ost.get_backend("auto", ost.from_transformers(smollm_model, smollm_tokenizer))
    assert masks_along(backend.load(path), backend.vocabulary, "yes")[-1][smollm_tokenizer.eos_token_id]
