"""The mask reads a turn as the parser does, where reasoning could be taken for something else."""

import itertools
import re

import pytest

import outlines_structured as ost
from outlines_structured.chat.formats import thinking_format
from outlines_structured.chat.named import NAMED
from outlines_structured.chat.turn import Turn

from ..helpers import feed, fits
from .helpers import TOOLS, VALID, byte_backend, message, read_back

LARK = 'start: start item | item item item\nitem: "<" | /[t>]/ | "a"\n%ignore " "'
ANSWERS = {
    "regex": (ost.Regex("[<t>a ]{4,}"), "[<t>a ]{4,}"),
    "pieces": (ost.Concat(ost.Regex("[<a ]?"), ost.Regex("t?"), ost.Regex("[>a]{1,3}")), "[<a ]?t?[>a]{1,3}"),
    "free text": (ost.Concat(ost.FreeText(), "a"), ".*a"),
    "counted": (ost.Repeat(ost.OneOf(int, "<", "t>", "a", ""), 2, 3), "(<|t>|a|){2,3}"),
    "left recursion": (ost.Lark(LARK), " *([<t>a] *){3,}"),
}


def written(call, format):
    return NAMED[format].write("", message([call])["tool_calls"])


@pytest.mark.parametrize("name", ANSWERS)
def test_an_answer_is_any_of_its_texts_that_opens_no_reasoning(name):
    answer, pattern = ANSWERS[name]
    compiled = byte_backend().compile(Turn(thinking_format("<t>", "</t>"), answer=answer))
    for size in range(6):
        for text in map("".join, itertools.product("<t>a ", repeat=size)):
            expected = bool(re.fullmatch(pattern, text)) and not text.lstrip().startswith("<t>")
            assert fits(compiled, text) == expected, text
            assert fits(compiled, f"<t>long enough</t>\n\n{text}") == expected, text


@pytest.mark.parametrize("format", ["hermes", "qwen3_coder", "llama3", "pythonic", "mistral"])
def test_a_free_answer_is_no_way_to_write_a_wrong_call(format):
    tools = ost.Tools(TOOLS, format, answer=ost.Regex("(?s).+"))
    compiled, good = byte_backend().compile(tools), written(VALID[0], format)
    for thought in ("", NAMED[format].reasoning.format("Hm.")):
        assert fits(compiled, thought + good) and fits(compiled, thought + "[a] {b} <c>")
        assert not fits(compiled, thought + good.replace("days", "weeks"))


@pytest.mark.parametrize("format", ["hermes", "qwen3_coder", "glm", "gemma4", "mistral"])
def test_reasoning_ends_at_its_closer_also_inside_a_sketched_string(format):
    tools, call = ost.Tools(TOOLS, format, choice="required"), written(VALID[0], format)
    compiled, (opener, closer) = byte_backend().compile(tools), NAMED[format].reasoning.split("{}")
    thought = opener + call.partition("Paulo")[0] + closer
    matcher, parser = compiled.matcher(), tools.parser()
    assert feed(matcher, thought) and not matcher.accept_token(ord("x"))
    assert fits(compiled, thought + call) and read_back(tools, thought + call) == VALID[:1]
    assert "call" in [delta.kind for delta in parser.feed(thought + call)]
    assert fits(compiled, opener + call) and read_back(tools, opener + call) == VALID[:1]

    quoting = ("get_weather", {"city": f"a{closer}b"})
    text = f"{opener}Hm.{closer}{written(quoting, format)}"
    assert fits(compiled, text) and read_back(tools, text) == [quoting]
