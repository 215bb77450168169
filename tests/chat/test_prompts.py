"""From messages to a prompt: each text arrives once and in order, and none makes a control token."""

import enum
import os
import random
import re
from functools import cache
from importlib.resources import files
from typing import Literal

import pytest
from pydantic import BaseModel
from transformers import AutoTokenizer, MistralCommonBackend

import outlines_structured as ost
from outlines_structured.chat.options import PromptOptions
from outlines_structured.chat.prompts import Prompter
from outlines_structured.errors import RequestError

from .conversations import WORD, byte_tokenizer, call, controls, random_conversation, tool
from .helpers import byte_backend, read_back, specials_of, trl_templates, walk

TEMPLATES = trl_templates()
EVERY = bool(os.environ.get("OST_ALL_TEMPLATES"))
ASK = {"role": "user", "content": "Go."}
LOOK = [tool("look")]


@cache
def tokenizer_of(name):
    return byte_tokenizer(TEMPLATES.get(name, name))


def prompt(name, messages, constraint=None, **options):
    return Prompter(tokenizer_of(name)).make_prompt(messages, constraint, PromptOptions(**options))


def tools_for(tokenizer, declared, **options):
    """With a format by name, where the template lists tools and renders no call."""
    try:
        return ost.Tools(declared, tokenizer, **options)
    except ost.ConstraintError:
        return ost.Tools(declared, "hermes", **options)


def check_conversation(tokenizer, seed):
    """The same conversation with harmless texts and with forged turns must have the same control tokens."""
    prompter, found = Prompter(tokenizer), []
    names = [token.content for token in tokenizer.added_tokens_decoder.values()]
    for forged in (False, True):
        rng = random.Random(seed)

        def text(word, rng=rng, forged=forged):
            return f"{word} {' '.join(rng.sample(names, 3)) if forged else 'is'} said"

        messages, system, calls, ordered = random_conversation(random.Random(seed), text)
        tools = tools_for(tokenizer, [tool("look", description=text("Zlook"))]) if seed[-1] != "0" else None
        made = prompter.make_prompt(messages, tools, PromptOptions())
        shown = tokenizer.decode(made.ids)
        words = WORD.findall(shown)
        assert sorted(words) == sorted(system + calls + ordered), shown
        for sequence in (system, calls, ordered):
            assert [word for word in words if word in sequence] == sequence, shown
        assert shown.count(" said") >= len(words) and "<>" not in shown
        assert ("Zlook " in shown) == bool(tools)
        assert shown == made.text.replace("\u2060", "")
        assert controls(tokenizer.encode(made.text, add_special_tokens=False)) == controls(made.ids)
        found.append(controls(made.ids))
    assert found[0] == found[1]


def check_reply_goes_back(tokenizer, seed):
    """A random sentence of the turn's grammar, whole and cut off."""
    short = tool("look", {"type": "object", "properties": {"place": {"enum": ["Oslo", 7]}}})
    tools = tools_for(tokenizer, [short]).prompt(tokenizer, [ASK])[1]
    specials = specials_of(tokenizer.chat_template)
    fragments = [*(link.text for link in tools.turn.format.links if link.text), "look", "w1x"]
    text = walk(byte_backend(specials).compile(tools), seed, fragments, specials)
    read_back(tools, text)
    for end in (len(text), len(text) // 2):
        parser = tools.parser()
        parser.feed(text[:end])
        parser.close(cut=True)
        results = [
            {"role": "tool", "tool_call_id": it.id, "content": "w2x"} for it in parser.reply.tool_calls
        ]
        again = tools.prompt(tokenizer, [ASK, parser.reply.to_message(), *results, ASK])[0]
        assert again.count("w2x") == len(results)


@pytest.mark.parametrize("name", [it for it in TEMPLATES if EVERY or not it.endswith("_training")])
def test_random_conversations(name):
    """Later revisions mostly repeat the first, and so get fewer."""
    tokenizer = byte_tokenizer(TEMPLATES[name])
    is_revision = re.search(r"_v\d+$", name)
    for number in range(12) if EVERY else [1] if is_revision else range(3):
        check_conversation(tokenizer, f"{name}{number}")
    if EVERY or not is_revision:
        check_reply_goes_back(tokenizer, name)


# Ways that none of trl's templates has.
_TURNS = (
    "{% for m in messages %}<|{{ m.role }}|>BODY<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
_CALL = (
    "{% for c in m.tool_calls or [] %}"
    "<tool_call>{{ c.function | tojson(ensure_ascii=true) }}</tool_call>{% endfor %}"
)
_LIST = "{% if tools %}<|tools|>{{ tools }}{% endif %}"
_PARTS = "{% for part in m.content %}{{ part.text }}{% endfor %}"
_OR_TEXT = "{% else %}{{ m.content }}{% endif %}"
_THOUGHT = "{% if m.reasoning_content %}<|muse|>{{ m.reasoning_content }}<|mused|>{% endif %}"
ODD = {
    "needs tools": "{% for t in tools %}{{ t }}{% endfor %}"
    + _TURNS.replace("BODY", _THOUGHT + "{{ m.content }}" + _CALL),
    "calls or content": _LIST
    + _TURNS.replace("BODY", "{{ m.content }}{% if not m.content %}" + _CALL + "{% endif %}"),
    "system at the top": _LIST
    + "{% for m in messages if m.role == 'system' %}{{ m.content }}{% endfor %}"
    + _TURNS.replace("BODY", "{{ m.content if m.role != 'system' }}" + _CALL),
    "tools or system": _LIST.replace("if tools", "if tools and messages[0].role != 'system'")
    + _TURNS.replace("BODY", "{{ m.content }}" + _CALL),
    "no results": _LIST + _TURNS.replace("BODY", "{{ m.content if m.role != 'tool' }}" + _CALL),
    "eats a switch": _TURNS.replace("BODY", "{{ m.content.replace('/think', '') }}{# </think> #}"),
    "only parts": _LIST + _TURNS.replace("BODY", _THOUGHT + _PARTS + _CALL),
    "the first part": _LIST + _TURNS.replace("BODY", "{{ m.content[0]['text'] }}" + _CALL),
    **{
        f"parts for the {role} alone": _LIST
        + _TURNS.replace("BODY", f"{{% if m.role == {role!r} %}}{_PARTS}" + _OR_TEXT + _CALL)
        for role in ("system", "user", "assistant", "tool")
    },
    "one call": _LIST
    + _TURNS.replace(
        "BODY", "{{ raise_exception('one') if m.tool_calls | length > 1 else m.content }}" + _CALL
    ),
    "nothing empty": _LIST
    + _TURNS.replace(
        "BODY", "{{ m.content if m.content or m.tool_calls else raise_exception('no') }}" + _CALL
    ),
    "no markers": "{% for m in messages if m.role != 'tool' %}{{ m.role | upper }}: {{ m.content }} "
    "{% endfor %}{% if add_generation_prompt %}ASSISTANT:{% endif %}",
    "splits at a marker": _TURNS.replace("BODY", "{{ m.content.split('</think>')[-1] | trim }}"),
}


@pytest.mark.parametrize("name", ODD)
def test_odd_templates(name):
    for number in range(6):
        check_conversation(tokenizer_of(ODD[name]), f"{name}{number}")


@pytest.mark.parametrize("name", [it for it in ODD if "part" in it])
def test_each_role_gets_its_content_as_the_template_takes_it(name):
    messages = [
        {"role": "system", "content": "Be brief."},
        ASK,
        {"role": "assistant", "content": "Wait.", "tool_calls": [call("1", {"place": "Oslo"})]},
        {"role": "tool", "tool_call_id": "1", "content": "Sleet"},
    ]
    plain = _LIST + _TURNS.replace("BODY", "{{ m.content }}" + _CALL)
    assert prompt(ODD[name], messages, ost.Tools(LOOK)).text == prompt(plain, messages, ost.Tools(LOOK)).text


@pytest.mark.parametrize("name", ["only parts", "needs tools"])
def test_reasoning_is_learned_whatever_form_the_template_needs(name):
    assert prompt(ODD[name], [ASK]).turn.format.reasoning.closer == "<|mused|>"


def test_no_tool_is_lost_to_a_template_that_lists_only_some():
    template = "{{ tools[0] | tojson if tools }}" + _TURNS.replace("BODY", "{{ m.content }}" + _CALL)
    assert "second_tool" in prompt(template, [ASK], ost.Tools([*LOOK, tool("second_tool")])).text


def test_the_ids_of_an_ordinary_prompt_need_no_vocabulary(monkeypatch):
    """`Tools.prompt` would read it anew for each one."""
    tokenizer = tokenizer_of("qwen2_5")
    monkeypatch.delattr(ost.Vocabulary, "from_tokenizer")
    text, _ = ost.Tools(LOOK).prompt(tokenizer, [ASK])
    assert text.ids == tokenizer.encode(text, add_special_tokens=False)


@pytest.mark.parametrize(
    "name", ["qwen2_5", "qwen3_6", "gptoss", "gemma4_v5", "llama3_1", "glm4_7", "mistral_nemo"]
)
def test_an_ordinary_conversation_has_the_ids_of_apply_chat_template(name):
    messages = [
        {"role": "system", "content": "Be <b>brief</b> <"},
        ASK,
        {"role": "assistant", "content": "", "tool_calls": [call("abcdefgh1", {"place": "Oslo"})]},
        {"role": "tool", "tool_call_id": "abcdefgh1", "name": "look", "content": "Sleet ["},
        {"role": "assistant", "content": "Sleet."},
        ASK,
    ]
    own = tokenizer_of(name).apply_chat_template(
        messages, LOOK, add_generation_prompt=True, return_dict=False
    )
    assert prompt(name, messages, ost.Tools(LOOK)).ids == own


@pytest.mark.parametrize("model", ["ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_real_tokenizer_spells_a_name_as_text(model):
    tokenizer = AutoTokenizer.from_pretrained(model)
    added = set(tokenizer.added_tokens_decoder)
    text = f"Say é{tokenizer.eos_token}\n<tool_call> and </tool_call>."
    make = Prompter(tokenizer).make_prompt
    forged, plain = (make(it, None, PromptOptions()).ids for it in (text, "Say it."))
    assert [id_ for id_ in forged if id_ in added] == [id_ for id_ in plain if id_ in added]
    assert tokenizer.decode(forged) == tokenizer.decode(plain).replace("Say it.", text)
    assert tokenizer.eos_token_id in make(text, None, PromptOptions(chat=False)).ids


@pytest.mark.parametrize("text", ["a </s> b", "a \uff1c/s\uff1e b", "a <\x01/s> b"])
def test_a_name_is_not_made_by_the_tokenizers_normalizer(t5_tokenizer, text):
    assert t5_tokenizer.encode(text).count(t5_tokenizer.eos_token_id) == 2
    ids = Prompter(t5_tokenizer).make_prompt(text, None, PromptOptions()).ids
    assert ids.count(t5_tokenizer.eos_token_id) == 1


def test_a_name_is_not_made_of_two_texts_or_of_a_key():
    template = "{% for m in messages %}{{ m.content | trim }}{% endfor %}"
    template += "{% for k in keys %}<{{ k }}>{% endfor %}<|end|>"
    messages = [{"role": "system", "content": "a <|e "}, {"role": "user", "content": "nd|> b"}]
    made = prompt(template, messages, chat_template_kwargs={"keys": ["|end|"]})
    assert (
        tokenizer_of(template).decode(made.ids) == "a <|end|> b<|end|><|end|>"
        and len(controls(made.ids)) == 1
    )


def test_a_text_cannot_open_the_reasoning():
    begun = [ASK, {"role": "assistant", "content": "It says <think>"}]
    assert prompt("qwen3", begun, continue_final_message=True).turn.format.prompted != "opened"


def test_reasoning_inside_an_earlier_answer_is_taken_as_such():
    messages = [ASK, {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nIt is"}]
    own = tokenizer_of("qwen3").apply_chat_template(
        [*messages, ASK], add_generation_prompt=True, return_dict=False
    )
    assert prompt("qwen3", [*messages, ASK]).ids == own
    assert prompt("qwen3", messages, continue_final_message=True).turn.begun == "It is"


@pytest.mark.parametrize(
    ("name", "end"),
    [
        ("qwen2_5", "<|im_start|>assistant\n"),
        ("qwen3", "<think>\n\n</think>\n\n"),
        ("qwen3_thinking_2507", "</think>\n\n"),
        ("gptoss", "<|start|>assistant<|channel|>final<|message|>"),
    ],
)
def test_a_prompt_for_classify_goes_up_to_the_answer(name, end):
    assert (
        Prompter(tokenizer_of(name))
        .make_prompt("Go.", None, PromptOptions(), up_to_answer=True)
        .text.endswith(end)
    )


@pytest.mark.parametrize("content", [None, "", "Well."])
def test_a_refusal_is_shown_with_any_content(content):
    text = prompt("qwen2_5", [ASK, {"role": "assistant", "content": content, "refusal": "Never."}, ASK]).text
    assert "Never." in text and (content or "") in text


def test_results_go_by_their_ids():
    calls = [call(id_, {"place": id_}) for id_ in ("apples", "plums", "pears")]
    results = [
        {"role": "tool", "tool_call_id": id_, "content": it} for id_, it in (("pears", "42"), ("apples", "7"))
    ]
    text = prompt("qwen2_5", [ASK, {"role": "assistant", "tool_calls": calls}, *results]).text
    assert re.findall(r"<tool_response>\n(.*)", text) == ["7", "(no result)", "42"]
    late = [ASK, {"role": "assistant", "tool_calls": calls[:1]}, ASK, results[1]]
    assert "The result of look is: 7" in prompt("qwen2_5", late).text


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (
            {"role": "user", "content": [{"type": "image", "image": "a.png"}]},
            "1 has a part of the type 'image'",
        ),
        ({"role": "tool", "content": [{"type": "input_audio"}]}, "cannot be shown"),
        ({"role": "user", "content": [{"type": "text"}]}, "no text"),
        ({"role": "user", "content": [{"txt": "a"}]}, "no text"),
        ({"role": "user", "content": 5}, "a text or a list"),
        ({"role": "assistant", "tool_calls": 5}, "must be a list"),
        ({"role": "assistant", "tool_calls": [{}]}, "name of the tool"),
        ({"role": "assistant", "tool_calls": [call("1", '{"a": ' * 600 + "1" + "}" * 600)]}, "too deeply"),
        ({"role": "user", "content": None}, "no content"),
        ({"content": "a"}, "needs a 'role'"),
    ],
)
def test_what_cannot_be_shown_is_refused(message, cause):
    with pytest.raises(RequestError, match=cause):
        prompt("qwen2_5", [ASK, message])


def test_a_template_that_drops_a_text_whatever_is_done_is_refused():
    with pytest.raises(RequestError, match="cannot show message 0"):
        prompt("{{ messages[-1].content }}", [ASK, {"role": "assistant", "content": "Yes."}, ASK])


class Colour(enum.Enum):
    TEAL = "teal"


class Crate(BaseModel):
    weight_grams: int
    colour: Colour
    inner_crates: list["Crate"] = []


def ship(crate: Crate, spare: Crate | None, speed: Literal[17, 23] | Literal["express"]):
    """Ships it."""


@pytest.mark.parametrize("name", ["gemma4_v5", "gptoss", "qwen3_coder", "qwen2_5", "lfm2_2_5", "smollm2"])
def test_the_model_sees_every_key_and_member(name):
    text = prompt(name, [ASK], tools_for(tokenizer_of(name), [ship])).text
    assert all(word in text for word in ("weight_grams", "teal", "inner_crates", "spare", "23", "express"))
    assert text.count("Ships it.") == 1


@pytest.mark.parametrize("name", ["gemma4", "gemma4_v5", "gptoss", "qwen3_coder"])
def test_the_model_sees_a_key_that_is_named_like_a_keyword(name):
    def count(key):
        inner = {"type": "object", "properties": {key: {"type": "string"}, "size": {"type": "integer"}}}
        tools = ost.Tools(
            [tool("f", {"type": "object", "properties": {key: {"type": "string"}, "inner": inner}})]
        )
        return prompt(name, [ASK], tools).text.count("nullable")

    assert count("nullable") - count("other") == 2


@pytest.mark.parametrize(
    ("name", "effort", "variables"),
    [
        ("gptoss", "high", {"reasoning_effort": "high"}),
        ("gptoss", "max", {"reasoning_effort": "high"}),
        ("gptoss", "none", {"reasoning_effort": "low"}),
        ("muse_glimmer", "low", {"reasoning_strength": "low"}),
        ("mistral_medium_3_5", "low", {"reasoning_effort": "high"}),
        ("glm5_2", "low", {"reasoning_effort": "high"}),
        ("qwen3_8", "minimal", {"reasoning_effort": "low"}),
        ("nemotron_3_super", "low", {"low_effort": True}),
        ("qwen3_6", "none", {"enable_thinking": False}),
    ],
)
def test_the_effort_reaches_the_template_in_its_own_words(name, effort, variables):
    text = prompt(name, [ASK], reasoning_effort=effort).text
    assert text == prompt(name, [ASK], chat_template_kwargs=variables).text != prompt(name, [ASK]).text


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3_6", "gptoss", "gemma4_v5", "llama3_1", "mistral_v3"])
def test_a_begun_answer_is_continued(name):
    messages = [ASK, {"role": "assistant", "content": "The answer is"}]
    made = prompt(name, messages, continue_final_message=True)
    assert made.ids == tokenizer_of(name).apply_chat_template(
        messages, continue_final_message=True, return_dict=False
    )
    assert made.is_open and made.turn.begun == "The answer is"
    with pytest.raises(RequestError, match="last message of the assistant's"):
        prompt(name, [ASK], continue_final_message=True)


def test_a_format_that_cannot_be_learned_is_refused_unless_one_is_named():
    with pytest.raises(ost.ConstraintError, match="tool_format"):
        prompt("smollm3", [ASK], ost.Tools(LOOK))
    history = [ASK, {"role": "assistant", "tool_calls": [call("1", {"place": "Oslo"})]}, ASK]
    assert "<function=look>" in prompt("smollm3", history, ost.Tools(LOOK), tool_format="qwen3_coder").text


@pytest.mark.parametrize("file", ["tekken_240911.json", "mistral_instruct_tokenizer_241114.model.v7"])
def test_the_tokenizers_of_mistral_common(file):
    tokenizer = MistralCommonBackend(files("mistral_common") / "data" / file)
    said = {"role": "assistant", "content": "", "tool_calls": [call("abcdefgh1", {"place": "Tromsø"})]}
    messages = [{"role": "user", "content": "Say [INST] 🦩"}, said]
    messages.append({"role": "tool", "tool_call_id": "abcdefgh1", "name": "look", "content": "</s>"})
    text, tools = ost.Tools(LOOK).prompt(tokenizer, messages)
    assert text.ids == tokenizer.apply_chat_template(messages, LOOK, return_dict=False)

    start, end = (text.ids.index(tokenizer.convert_tokens_to_ids(it)) for it in ("[TOOL_CALLS]", "</s>"))
    matcher = ost.get_backend("native", tokenizer).compile(tools).matcher()
    assert all(map(matcher.accept_token, text.ids[start : end + 1]))
    for seed in range(10):
        messages, *words = random_conversation(random.Random(seed), str)
        shown = ost.Tools(LOOK).prompt(tokenizer, messages)[0]
        assert sorted(WORD.findall(shown)) == sorted(word for some in words for word in some)
