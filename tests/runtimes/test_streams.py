"""Partial values, and calls from an event loop."""

import asyncio
import gc
import itertools
import threading
import weakref

import pytest

import outlines_structured as ost
from outlines_structured.generation.loop import Loop

from ..tiny_model import ANSWERS, RECORD

ENDLESS = ost.Regex("a{2000}")


def is_beginning(part, whole):
    if isinstance(part, dict):
        return all(key in whole and is_beginning(value, whole[key]) for key, value in part.items())
    return whole.startswith(part) if isinstance(part, str) else part == whole


def assert_growing(partials):
    assert partials[-1] == RECORD and {"full_name": "Ada"} in partials
    for before, after in itertools.pairwise(partials):
        assert before != after and is_beginning(before, after)


def test_partials_grow_to_the_value(tiny):
    assert_growing(list(tiny.stream("indented", ost.JsonObject()).partials()))


def test_partials_of_other_texts(tiny_torch):
    assert list(tiny_torch.stream("go", {"const": 1234567}).partials()) == [1234567]
    assert list(tiny_torch.stream("go", {"const": [1234567]}, max_tokens=3).partials()) == [[]]
    assert list(tiny_torch.stream("count").partials())[-1] == ANSWERS["count"]
    with pytest.raises(ost.RequestError, match="parts"):
        next(tiny_torch.stream("go", ost.Concat("a", int)).partials())


def test_concurrent_calls_share_passes(tiny, monkeypatch):
    prompts, steps, step = ["count", "birds", "spaced", "compact"], [], Loop.step
    alone = [tiny.generate(prompt) for prompt in prompts]
    monkeypatch.setattr(Loop, "step", lambda loop: steps.append(len(loop)) or step(loop))

    async def scenario():
        beside = tiny.astream("go", ENDLESS, drafts=False, max_tokens=None)
        await anext(beside)
        results = await asyncio.gather(*map(tiny.agenerate, prompts))
        await beside.aclose()
        return results

    assert [result.text for result in asyncio.run(scenario())] == [result.text for result in alone]
    assert max(steps) > 1


def test_agenerate_has_the_shapes_and_the_errors_of_generate(tiny_torch):
    answers = asyncio.run(tiny_torch.agenerate(["count", "birds"], n=2, temperature=0))
    assert [[it.text for it in pair] for pair in answers] == [[ANSWERS["count"]] * 2, [ANSWERS["birds"]] * 2]
    assert asyncio.run(tiny_torch.agenerate([])) == []
    with pytest.raises(ost.ConstraintError, match="/type"):
        asyncio.run(tiny_torch.agenerate("go", {"type": "integr"}))


def test_astream(tiny):
    async def scenario():
        stream = tiny.astream("birds")
        assert "".join([piece async for piece in stream]) == stream.result.text == ANSWERS["birds"]
        assert_growing([value async for value in tiny.astream("spaced", ost.JsonObject()).partials()])
        assert (await tiny.astream("count")).text == ANSWERS["count"]

    asyncio.run(scenario())


def test_cancelling_a_call_or_dropping_a_stream_frees_its_place(tiny_torch, monkeypatch):
    steps, step = [], Loop.step
    monkeypatch.setattr(Loop, "step", lambda loop: steps.append(len(loop)) or step(loop))
    options = {"drafts": False, "max_tokens": None}

    async def scenario():
        call = asyncio.create_task(tiny_torch.agenerate("go", ENDLESS, **options))
        while not steps:
            await asyncio.sleep(0.001)
        async for _ in tiny_torch.astream("go", ENDLESS, **options):
            break
        call.cancel()
        await asyncio.sleep(0.01)
        return await tiny_torch.agenerate("count")

    assert asyncio.run(scenario()).text == ANSWERS["count"]
    assert 2 in steps and steps[-1] == 1 and len(steps) < 1000


def test_the_decoding_thread_does_not_keep_a_model_alive(tiny_folder):
    model = ost.load(tiny_folder, runtime="transformers")
    asyncio.run(model.agenerate("count"))
    threads = [thread for thread in threading.enumerate() if thread.name.startswith("decoding")]
    runtime = weakref.ref(model.runner.runtime)
    del model
    for _ in range(100):
        gc.collect()
        if runtime() is None:
            break
        threads[-1].join(0.05)
    assert runtime() is None
