"""From tokens to a reply: the frame of a turn without tools, answers beside tools, and streams."""

import json
import pickle

import pytest
from pydantic import BaseModel

import outlines_structured as ost
from outlines_structured.chat.binding import frame_of
from outlines_structured.chat.formats import PLAIN
from outlines_structured.chat.named import NAMED
from outlines_structured.chat.reader import ReplyReader
from outlines_structured.chat.turn import Turn
from outlines_structured.vocabulary.encoding import reference_to

from ..helpers import byte_tokens, feed
from .helpers import (
    EOS,
    QUESTION,
    TOOLS,
    VALID,
    allows,
    byte_backend,
    message,
    read_back,
    specials_of,
    tokenizer_with,
    trl_templates,
)
from .test_trl import SOME_TEMPLATES


class Person(BaseModel):
    name: str


ANN = '{"name": "Ann"}'
ANALYSIS = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>"


def frame(name, **options):
    template = trl_templates().get(name) or pytest.skip("trl is not installed")
    return frame_of(tokenizer_with(template), options)


def read(turn, text, specials=(), cut=False, **options):
    """The reader after a text, whose pieces and deltas must add up, also in a copy made half way."""
    vocabulary = byte_backend(specials).vocabulary
    reader, tokens = ReplyReader(vocabulary, turn, **options), byte_tokens(text, vocabulary.special_ids)
    pieces, deltas, readers = [], [], [reader]
    for at, token in enumerate(tokens):
        readers += [reader.copy()] if at == len(tokens) // 2 else []
        for one in readers:
            one.read(token)
        pieces.append(reader.take_text())
        deltas += reader.take_deltas()
    for one in readers:
        one.close(cut=cut)
        assert (one.text, one.data, one.reply) == (reader.text, reader.data, reader.reply)
    deltas += reader.take_deltas()
    assert "".join([*pieces, reader.take_text()]) == reader.text
    for kind in ("content", "reasoning"):
        assert "".join(it.text for it in deltas if it.kind == kind) == (getattr(reader.reply, kind) or "")
    return reader


def written_by(tokenizer, content):
    """What follows the prompt, with reasoning where the template has a place for it."""
    prompt = tokenizer.apply_chat_template(QUESTION, tokenize=False, add_generation_prompt=True)
    turn = message([], content, **dict.fromkeys(("reasoning_content", "thinking"), "Hm."))
    text = tokenizer.apply_chat_template([*QUESTION, turn], tokenize=False)
    start, text = prompt.rpartition("Question?")[2], text.rpartition("Question?")[2]
    if not text.startswith(start):  # the prompt has opened or closed the reasoning
        return f"Hm.\n</think>\n\n{content}" if start.rstrip().endswith("<think>") else content
    return text[len(start) :].rstrip().removesuffix(EOS)


@pytest.mark.parametrize("name", SOME_TEMPLATES)
def test_the_frame_of_a_template_without_tools(name):
    tokenizer, specials = tokenizer_with(SOME_TEMPLATES[name]), specials_of(SOME_TEMPLATES[name])
    try:
        text = written_by(tokenizer, ANN)
    except Exception:
        pytest.skip("it wants content in parts")
    text = text if ANN in text else pytest.skip("it wants content in parts")
    bare, reasoning = text[: text.index(ANN) + len(ANN)], "Hm." if "Hm." in text else None
    for answer in (None, ost.JsonSchema(Person), ost.Choice([ANN])):
        turn = Turn(frame_of(tokenizer, {}), answer=answer)
        if turn.syntax.format is PLAIN:
            assert bare.strip() == ANN
            continue
        reader = read(turn, bare, specials, enforced=answer is not None)
        assert (reader.text, reader.reasoning) == (ANN, reasoning)
        if isinstance(answer, ost.JsonSchema):
            grammar = byte_backend(specials).compile(turn)
            assert allows(grammar, bare, specials) and not allows(grammar, bare.replace(ANN, "{}"), specials)


@pytest.mark.parametrize("name", ["gemma4", "gemma4_v5"])
def test_reasoning_that_a_template_shows_only_beside_calls(name):
    turn = Turn(frame(name, enable_thinking=True), answer=ost.JsonSchema(Person))
    text = f"<|channel>thought\nHm.<channel|>{ANN}"
    assert allows(byte_backend().compile(turn), text) and read(turn, text).reply == ost.Reply(ANN, "Hm.", [])


def test_a_free_turn_loses_its_markers_and_nothing_else():
    specials = specials_of(ANALYSIS + "<|stray|>")
    turn = Turn(frame("gptoss"))
    assert read(turn, ANALYSIS + "Y<|stray|>es é", specials, enforced=False).reply == ost.Reply(
        "Yes é", "Hm.", []
    )
    assert read(turn, "No header", specials, enforced=False).text == "No header"
    assert read(turn, ANALYSIS[:-15], specials, cut=True, enforced=False).reply == ost.Reply(None, "Hm.", [])
    assert read(Turn(frame("qwen3")), "<|im_end|> ends it", enforced=False).text == "<|im_end|> ends it"
    assert read(Turn(), " a\n<think>", enforced=False).text == " a\n<think>"


def test_an_answer_keeps_its_own_whitespace_and_its_special_tokens():
    answer = ost.Concat("\n a", ost.Token("<|x|>"))
    turn, text = Turn(frame("qwen3_6"), answer=answer), "Hm.\n</think>\n\n\n a<|x|>"
    assert allows(byte_backend(("<|x|>",)).compile(turn), text, ("<|x|>",))
    reader = read(turn, text, ("<|x|>",))
    assert (reader.text, reader.data) == ("\n a<|x|>", b"\n a" + reference_to(257))


def test_a_turn_with_nothing_around_its_answer_is_that_answer():
    answer, own = ost.JsonSchema(Person), ost.Concat(ost.FreeText(until="</think>"), Person)
    assert Turn(frame("qwen3_6", enable_thinking=False), answer=answer).output() == (answer, None, None)
    assert Turn(frame("qwen3"), answer=answer, budget=0).output() == (answer, None, None)
    assert Turn(frame("qwen3_6"), answer=own).output() == (own, None, None)
    assert Turn(frame("qwen3_6"), answer=answer, start_after="!", budget=2).output() == (answer, "!", 2)


def test_a_stop_ends_only_the_content():
    reader = read(Turn(frame("qwen3")), "<think>a, b</think>c,d, e", stops=[", "], enforced=False)
    assert (reader.reasoning, reader.text, reader.stop_text) == ("a, b", "c,d", ", ")


@pytest.mark.parametrize("format", ["hermes", "qwen3_coder", "llama3", "pythonic", "harmony", "gemma4"])
def test_the_parsed_answer_after_reasoning(format):
    tools, named = ost.Tools(TOOLS, format, answer=Person), NAMED[format]
    text = named.reasoning.format("Hm.") + named.write(ANN, [])
    assert allows(byte_backend().compile(tools), text) and read_back(tools, text) == []
    reply = pickle.loads(pickle.dumps(tools.parse(text)))
    assert (reply.content, reply.reasoning, reply.answer) == (ANN, "Hm.", Person(name="Ann"))
    assert tools.parse(named.write("", message(VALID[:1])["tool_calls"])).answer is None


@pytest.mark.parametrize("answer", [Person, int, ost.Choice(["yes"]), ost.Concat("n=", ost.JsonSchema(int))])
def test_a_preamble_beside_an_answer_leads_to_a_call(answer):
    tools = ost.Tools(TOOLS, "hermes", answer=answer)
    grammar, text = (
        byte_backend().compile(tools),
        NAMED["hermes"].write("Let me check.", message(VALID[:1])["tool_calls"]),
    )
    assert allows(grammar, text) and read_back(tools, text) == VALID[:1]
    assert tools.parse(text).content.strip() == "Let me check." and read(tools.turn, text).text == text
    assert not allows(grammar, "Let me check.") and not feed(grammar.matcher(), "So " * 100)


def test_a_preamble_before_an_object_is_reasoning():
    tools = ost.Tools(TOOLS, "hermes", answer=Person)
    assert allows(byte_backend().compile(tools), f"It is Ann.\n{ANN}")
    assert read(tools.turn, f"It is Ann.\n{ANN}").reply == ost.Reply(ANN, "It is Ann.", [])
    assert ost.Tools(TOOLS, "hermes", answer=ost.Concat("n=", ost.JsonSchema(int))).parse("n=1").answer == [1]


LINES = 'a "line" of\\ the file é\n' * 100
PLACES = {
    "alone": ({"type": "string"}, LINES),
    "or null": ({"anyOf": [{"type": "string"}, {"type": "null"}]}, LINES),
    "untyped": ({}, LINES),
    "nested": ({"type": "array", "items": {"type": "object"}}, [{"text": LINES}]),
}


@pytest.mark.parametrize("format", NAMED)
@pytest.mark.parametrize("place", PLACES)
def test_a_string_streams_in_every_format(format, place):
    schema, value = PLACES[place]
    tools = ost.Tools([{"name": "save", "parameters": {"properties": {"n": {}, "it": schema}}}], format)
    text = NAMED[format].write("", message([("save", {"n": 1, "it": value})])["tool_calls"])
    parser = tools.parser()
    deltas = [delta for at in range(0, len(text), 5) for delta in parser.feed(text[at : at + 5])]
    pieces = [delta.text for delta in deltas + parser.close() if delta.kind == "arguments"]
    assert json.loads("".join(pieces)) == {"n": 1, "it": value} and max(map(len, pieces)) < 40
