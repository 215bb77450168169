import asyncio

import psutil
import pytest

import outlines_structured as ost
from outlines_structured.server.compile_pool import CompilePool
from outlines_structured.server.settings import Settings

# Seconds and tens of MiB to read. The readers' own limit on work is lifted, so that the budget must stop it.
HARD = ost.Lark(
    "start: r0\n" + "".join(f'r{n}: "a{n}" r{n + 1} | /b{n}[c-e]+/\n' for n in range(40_000)) + 'r40000: "z"'
)


def run(vocabulary, scenario, **settings):
    async def main():
        compiler = CompilePool(
            vocabulary, Settings(model_name="", limits=ost.Limits(compile_work=10**12), **settings)
        )
        await compiler.start()
        try:
            await scenario(compiler)
        finally:
            await compiler.stop()

    before = set(psutil.Process().children())
    asyncio.run(main())
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    ("budget", "message"),
    [({"compile_seconds": 0.3}, "0.3 seconds"), ({"compile_bytes": 32 << 20}, "32 MiB")],
)
def test_a_grammar_past_its_budget_is_refused_and_the_next_is_served(byte_vocabulary, budget, message):
    async def scenario(compiler):
        with pytest.raises(ost.LimitError, match=message):
            await compiler.compile(HARD, "auto")
        assert (await compiler.compile(ost.Regex("ab"), "auto")).matcher().forced_tokens() == list(b"ab")

    run(byte_vocabulary, scenario, **budget)


def test_a_hard_grammar_holds_up_no_other_and_can_be_called_off(byte_vocabulary):
    async def scenario(compiler):
        hard = [asyncio.create_task(compiler.compile(HARD, "auto")) for _ in range(10)]
        await asyncio.sleep(0.1)
        first, second = await asyncio.gather(*(compiler.compile(ost.JsonObject(), "auto") for _ in range(2)))
        assert first is second
        assert all(task.cancel() for task in hard)
        await asyncio.wait(hard)

    run(byte_vocabulary, scenario)


def test_auto_is_the_one_native_backend(byte_vocabulary):
    async def scenario(compiler):
        first, second = [await compiler.compile(ost.Regex("ab"), name) for name in ("auto", "native")]
        assert first is second

    run(byte_vocabulary, scenario)


def test_an_imported_file_is_read_again(byte_vocabulary, tmp_path):
    async def scenario(compiler):
        for letter in "ab":
            (tmp_path / "letters.lark").write_text(f'A: "{letter}"')
            grammar = ost.Lark("start: A\n%import letters.A", import_paths=[tmp_path])
            assert (await compiler.compile(grammar, "auto")).matcher().accept_token(ord(letter))

    run(byte_vocabulary, scenario)


def test_a_backend_that_cannot_save(byte_vocabulary):
    async def scenario(compiler):
        matcher = (await compiler.compile(ost.Regex("ab"), "regex")).matcher()
        assert [matcher.accept_token(byte) for byte in b"aab"] == [True, False, True]

    run(byte_vocabulary, scenario, backend="regex")
