"""Jobs that join, leave and fail while others run, as they do in the server."""

import pytest

import outlines_structured as ost
from outlines_structured.generation.loop import Loop
from outlines_structured.generation.options import Options

from ..tiny_model import ANSWERS
from .records import Person


def job_for(model, prompt, constraint=None):
    return model.runner.job(prompt, constraint, Options())


def finish(loop):
    while len(loop):
        loop.step()


def test_jobs_join_and_leave_between_steps(tiny):
    loop = Loop(tiny._runtime)
    wanted = [
        ("indented", Person),
        ("fenced", None),
        ("compact", Person),
        ("birds", None),
        ("spaced", Person),
    ]
    jobs = [job_for(tiny, *pair) for pair in wanted]
    doomed = job_for(tiny, "fenced")
    loop.add(doomed)
    for job in jobs:
        loop.add(job)
        loop.step()
        loop.step()
    doomed.cancel()
    assert doomed in loop.step()
    finish(loop)
    assert [job.result().text for job in jobs] == [ANSWERS[prompt] for prompt, _ in wanted]


def test_a_forward_pass_that_fails_ends_only_the_job_at_fault(tiny_torch):
    poison = tiny_torch.vocabulary.tokens.index(b" four")

    def refuse(_, __, given):
        if poison in given["input_ids"]:
            raise MemoryError("no room")

    loop = Loop(tiny_torch._runtime)
    first, culprit, last = jobs = [job_for(tiny_torch, prompt) for prompt in ("spaced", "count", "fenced")]
    for job in jobs:
        loop.add(job)
    with tiny_torch._runtime.model.register_forward_pre_hook(refuse, with_kwargs=True):
        finish(loop)
    assert (first.result().text, last.result().text) == (ANSWERS["spaced"], ANSWERS["fenced"])
    with pytest.raises(MemoryError):
        culprit.result()


def test_a_matcher_that_fails_ends_only_its_own_job(tiny_folder):
    model = ost.load(tiny_folder, runtime="transformers", limits=ost.Limits(step_work=20_000))
    ambiguous = ost.Gbnf('root ::= e{400}\ne ::= e e | "~"')
    culprit, other = job_for(model, "count", ambiguous), job_for(model, "fenced")
    loop = Loop(model._runtime)
    loop.add(culprit)
    loop.add(other)
    finish(loop)
    assert other.result().text == ANSWERS["fenced"]
    with pytest.raises(ost.MatcherError):
        culprit.result()
