"""Templates written for these tests, each with an oddity that some real model has."""

import pytest

import outlines_structured as ost

from .helpers import QUESTION, TOOLS, VALID, allows, message, read_back, tokenizer_with
from .test_trl import check_template, rendered


def template(
    call, sep="", before="", after="", prose="{{ m.content }}", end="<|over|>", preamble=False, **parts
):
    """In `call`, `c` is the call, `f` its function and `a` its arguments."""
    return (
        "{% if tools %}<|tools|>{{ tools | tojson }}{% endif %}{% for m in messages %}"
        + parts.get("skip", "{% if false %}")
        + "{% elif m.role != 'assistant' %}<|{{ m.role }}|>{{ m.content }}<|over|>{% else %}<|bot|>"
        + parts.get("thought", "")
        + "{% if m.tool_calls %}"
        + ("{{ m.content }}" if preamble else "")
        + before
        + "{% for c in m.tool_calls %}{% set f = c.function %}{% set a = f.arguments %}"
        + f"{{% if not loop.first %}}{{{{ {sep!r} }}}}{{% endif %}}{call}{{% endfor %}}{after}"
        + f"{{% else %}}{prose}{{% endif %}}{end}{{% endif %}}{{% endfor %}}"
        + parts.get("prompt", "{% if add_generation_prompt %}<|bot|>{% endif %}")
    ).replace("\n", "{{ '\\n' }}")


def each(argument, sep=""):
    return f"{{% for k, v in a.items() %}}{argument}{{% if not loop.last %}}{sep}{{% endif %}}{{% endfor %}}"


NAME, JSON, RAW = "{{ f.name }}", "{{ a | tojson }}", "{{ v if v is string else v | tojson }}"
OBJECT = '{"name": "{{ f.name }}", "arguments": {{ a | tojson }}}'
TYPE = (
    "{{ 'string' if v is string else 'boolean' if v is boolean else 'number' if v is number "
    "else 'null' if v is none else 'object' if v is mapping else 'array' }}"
)
NESTED = (
    "{% macro x(v) %}{% if v is mapping %}{% for k, w in v.items() %}<{{ k }}>{{ x(w) }}</{{ k }}>"
    "{% endfor %}"
    "{% elif v is string %}{{ v }}{% elif v is iterable %}{% for w in v %}<li>{{ x(w) }}</li>{% endfor %}"
    "{% else %}{{ v | tojson }}{% endif %}{% endmacro %}"
)
ODD = {
    "a list with ids last": template(
        "{% if c.id | length != 9 %}{{ raise_exception('nine') }}{% endif %}"
        + OBJECT[:-1]
        + ', "id": "{{ c.id }}"}',
        ", ",
        "[DO_CALLS][",
        "]",
    ),
    "an id first": template(
        "<|c|>{{ c.id }}<|n|>" + NAME + "<|a|>" + JSON + "<|e|>", "", "<|cs|>", preamble=True
    ),
    "an id in the middle": template("[CALLS]" + NAME + "[CALL_ID]{{ c.id }}[ARGS]" + JSON),
    "an index after the name": template(
        "<|c|>functions." + NAME + ":{{ loop.index0 }}<|a|>" + JSON + "<|e|>", "", "<|s_begin|>", "<|s_end|>"
    ),
    "indented, with indices, and always prompted": template(
        '    {"call_id": "{{ loop.index0 }}", "tool": "' + NAME + '", "with": {{ a | tojson(indent=4) }}}',
        ",\n",
        "<|ACT|>[\n",
        "\n]<|DONE|>",
        "<|SAY|>{{ m.content }}<|SAID|>",
        thought="{% if m.tool_plan %}<|PLAN|>{{ m.tool_plan }}<|PLANNED|>{% endif %}",
        prompt="<|bot|>",
    ),
    "an instruction after the last message": template(
        OBJECT,
        ",\n",
        "\nAction:\n```json\n[\n",
        "\n]```\n",
        preamble=True,
        prompt="<|system|>" + "Write an action, or else an answer. " * 4 + "<|over|>"
        "{% if add_generation_prompt %}<|bot|>{% endif %}",
    ),
    "the name as a key": template(
        '{ "' + NAME + '": ' + JSON + " }", ", ", "<|t_prefix|>[", "]<|t_suffix|>", end=""
    ),
    "the name last": template('<call>{"arguments": ' + JSON + ', "name": "' + NAME + '"}</call>', "\n"),
    "a list without markers": template(OBJECT, ", ", "[", "]"),
    "a word for a marker": template(OBJECT, ", ", " functools[", "]", preamble=True),
    "no closer": template("<fn> " + OBJECT, "\n"),
    "recipients": template(NAME + "\n" + JSON, ">>>", prose="all\n{{ m.content }}"),
    "arguments as text": template("{{ '<function=' + f.name + '>' + a + '</function>' }}"),
    "a turn of its own": template(OBJECT, "<|over|><|fn|>", "<|over|><|fn|>", preamble=True),
    "calls only in earlier turns": template(
        OBJECT, ", ", "<CALL>[", "]</CALL>", skip="{% if loop.last and m.tool_calls %}"
    ),
    "python without markers": template(
        NAME + "(" + each("{{ k }}={{ v | tojson }}", ", ") + ")", ", ", "[", "]"
    ),
    "python after content": template(
        NAME + "(" + each("{{ k }}={{ [v] | string | trim('[]') if v is string else v }}", ",") + ")",
        ",",
        "[",
        "]",
        preamble=True,
    ),
    "python with every value quoted": template(
        NAME + "(" + each('{{ k }}="{{ v }}"', ", ") + ")", ", ", "<|py|>[", "]<|yp|>"
    ),
    "attributes": template(
        '<invoke name="' + NAME + '">' + each('\n<p name="{{ k }}">' + RAW + "</p>") + "\n</invoke>",
        "\n",
        "<x:calls>\n",
        "\n</x:calls>",
        end="[e~[\n",
        thought="{% if m.reasoning_content %}<x:think>{{ m.reasoning_content }}</x:think>{% endif %}",
    ),
    "types": template(
        "<|open|>call "
        + NAME
        + "<|sep|>"
        + each(f'<|open|>arg key="{{{{ k }}}}" type="{TYPE}"<|sep|>{RAW}<|shut|>')
        + "<|done|>"
    ),
    "keys as tags": template(
        "<use><" + NAME + ">\n" + each("<{{ k }}>" + RAW + "</{{ k }}>\n") + "</" + NAME + "></use>"
    ),
    "nested tags": NESTED + template('<invoke name="' + NAME + '">{{ x(a) }}</invoke>'),
    "tools after the question": template(
        "<do>" + NAME + each("<k>{{ k }}<v>" + RAW + "</v>") + "</do>"
    ).replace("<|over|>", "{% if loop.first %}{{ tools | tojson }}{% endif %}<|over|>", 1),
    "lines": template("<do>" + NAME + "\n" + each("{{ k }}: {{ v | tojson }}\n") + "</do>"),
}


def rendered_early(tokenizer, calls):
    result = {"role": "tool", "content": "R"}
    text = tokenizer.apply_chat_template([*QUESTION, message(calls), result], tools=TOOLS, tokenize=False)
    return text.partition("<|bot|>")[2].partition("<|tool|>")[0]


def rendered_alone(tokenizer, calls):
    for as_text in (False, True):
        try:
            text = tokenizer.apply_chat_template(
                [*QUESTION, message(calls, "", as_text)], tools=TOOLS, tokenize=False
            )
        except TypeError:
            continue
        return text.partition("<|bot|>")[2].removesuffix("<|bot|>").partition("<|system|>")[0].rstrip()


@pytest.mark.parametrize("name", ODD)
def test_odd_template(name):
    check_template(ODD[name], rendered_early if "earlier" in name else rendered_alone)


def test_a_name_without_any_marker():
    check_template(template(NAME + "\n" + JSON, "<|bot|>"), rendered_alone, unknown_is_prose=True)


def test_an_id_that_holds_the_name():
    tokenizer = tokenizer_with(template("<|c|>{{ c.id }}<|a|>" + JSON + "<|e|>"))
    tools = ost.Tools(TOOLS, format=tokenizer)
    (call,) = tools.parse("<|c|>functions.get:0<|a|>{}<|e|>").tool_calls
    assert (call.id, call.name) == ("functions.get:0", "get")
    assert "<|c|>functions.search:0<|a|>" in tools.prompt(tokenizer, [*QUESTION, message(VALID[2:3])])[0]


def test_reasoning_under_another_key():
    tokenizer, tools, grammar, specials = check_template(
        ODD["indented, with indices, and always prompted"], rendered_alone
    )
    text = rendered(tokenizer, VALID[:1], tool_plan="First this.").removesuffix("<|bot|>")
    assert allows(grammar, text, specials) and read_back(tools, text) == VALID[:1]
    assert tools.parse(text).reasoning == "First this."


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (template(""), "renders no call"),
        (template(NAME + "(" + each("{{ v }}", ", ") + ")"), "its name and then its value"),
        (template(NAME + "(" + each("{{ k }}={{ v }}", ", ") + ")"), "where a string ends"),
        (template(NAME + JSON + JSON), "once"),
        (template(NAME + "{{ a | tojson | replace('-', '') }}"), "does not read back"),
        ("{{ raise_exception('never') }}", "never"),
    ],
)
def test_what_cannot_be_explained_is_refused(text, reason):
    with pytest.raises(ost.ConstraintError, match=f"{reason}.*hermes"):
        ost.Tools(TOOLS, format=tokenizer_with(text))
