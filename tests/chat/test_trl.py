"""Every template that `trl` ships, against what it renders itself."""

import os
import re

import jsonschema
import pytest

import outlines_structured as ost

from .helpers import (
    EOS,
    INVALID,
    QUESTION,
    SCHEMAS,
    TOOLS,
    VALID,
    allows,
    byte_backend,
    message,
    read_back,
    specials_of,
    tokenizer_with,
    trl_templates,
    walk,
)

SOME_TEMPLATES = trl_templates()
if not os.environ.get("OST_ALL_TEMPLATES"):  # later revisions and copies for training mostly repeat the first
    SOME_TEMPLATES = {
        name: it for name, it in SOME_TEMPLATES.items() if not re.search(r"_v\d+$|_training", name)
    }
TEMPLATES = {name: text for name, text in SOME_TEMPLATES.items() if "tool_calls" in text}


def rendered(tokenizer, calls, content="", **fields):
    """The assistant's turn as it would follow the prompt. None if the template does not show it."""
    prompt = tokenizer.apply_chat_template(QUESTION, tools=TOOLS, tokenize=False, add_generation_prompt=True)
    for as_text, empty in ((False, ""), (True, ""), (False, None), (True, None)):
        turn = message(calls, content or empty, as_text, **fields)
        try:
            text = tokenizer.apply_chat_template([*QUESTION, turn], tools=TOOLS, tokenize=False)
        except Exception:
            continue
        start, text = prompt.rpartition("Question?")[2], text.rpartition("Question?")[2]
        if all(name in text for name, _ in calls):
            shared = next((at for at, char in enumerate(start) if char != text[at]), len(start))
            shared = (
                max(start.rfind("<", 0, shared), 0)
                if start[:shared].count("<") > start[:shared].count(">")
                else shared
            )
            return text[shared:].rstrip().removesuffix(EOS)
    return None


def check_template(template, render=rendered, unknown_is_prose=False):
    tokenizer = tokenizer_with(template)
    tools = ost.Tools(TOOLS, format=tokenizer)
    for specials in ((), specials_of(template)):
        grammar = byte_backend(specials).compile(tools)
        for calls in [[call] for call in VALID] + [VALID[:1] + VALID[2:3]]:
            text = render(tokenizer, calls)
            assert text is not None or len(calls) > 1
            if text is not None:
                assert allows(grammar, text, specials), text
                assert read_back(tools, text) == calls
        for call in INVALID[: -1 if unknown_is_prose else None]:
            assert not allows(grammar, render(tokenizer, [call]), specials), call
    links = [link.text for link in tools._format.links if link.text]
    style = tools._format.style
    fragments = [
        *links,
        *SCHEMAS,
        '"',
        "'",
        "}",
        *filter(None, (style.quote, style.value_close) if style else ()),
    ]
    for choice, seed in (("auto", 0), ("auto", 1), ("required", 2)):
        chosen = ost.Tools(TOOLS, format=tokenizer, choice=choice)
        text = walk(byte_backend(specials).compile(chosen), f"{template}{seed}", fragments, specials)
        calls = read_back(chosen, text)
        assert calls or choice == "auto", text
        for name, arguments in calls:
            jsonschema.validate(arguments, SCHEMAS[name] | {"additionalProperties": False})
    return tokenizer, tools, grammar, specials


@pytest.mark.parametrize("name", TEMPLATES)
def test_template(name):
    if rendered(tokenizer_with(TEMPLATES[name]), VALID[:1]) is None:
        pytest.skip("it renders no call")
    tokenizer, tools, grammar, specials = check_template(TEMPLATES[name])
    thought = dict.fromkeys(("reasoning_content", "thinking"), "Hm, so.")
    for calls, content in ((VALID[:1], ""), (VALID[:1], "Wait."), ([], "It rains.")):
        opened = tools._format.prompted == "opened"
        text = rendered(tokenizer, calls, content, **(thought if tools._format.prompted != "closed" else {}))
        if text is None:
            continue
        text = f"Hm, so.</think>{text}" if opened and "Hm, so." not in text else text
        assert allows(grammar, text, specials), text
        assert read_back(tools, text) == calls
        reply = tools.parse(text)
        assert reply.reasoning == ("Hm, so." if "Hm, so." in text else None)
        assert reply.content == (content if content and content in text else None)

    history = [*QUESTION, message(VALID[:2], None, as_text=True, refusal=None)]
    history += [{"role": "tool", "tool_call_id": f"abcdefgh{at}", "content": f"Result {at}"} for at in (0, 1)]
    prompt, _ = ost.Tools(TOOLS).prompt(tokenizer, history)
    assert all(part in prompt for part in ("search", "Paulo", "123", "Result 0", "Result 1"))
