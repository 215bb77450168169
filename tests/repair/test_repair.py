"""What a model means arrives in the value, however it would have spelled it."""

import datetime
import json
from typing import Annotated, Literal

import pytest
from pydantic import Field, create_model

import outlines_structured as ost

from ..chat.helpers import trl_templates
from .scripted import Scripted

DOCUMENT = "Copyright The Regents. Rent is due on Fridays. Pets are not allowed."
DATE = {"type": "string", "format": "date"}


def record(**fields):
    return create_model("Record", **{name: (kind, ...) for name, kind in fields.items()})


def tool(**properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": "f", "description": "Does it.", "parameters": schema}


def call(arguments):
    return f'<tool_call>\n{{"name": "f", "arguments": {arguments}}}\n</tool_call>'


@pytest.mark.parametrize(
    ("thought", "constraint", "value"),
    [
        ("9 plus 6 is 15.", int, 15),
        ("A hexagon has six sides. Bees like it.", int, 6),
        ("Begin with 9 at once. Then 6 more give 15.", int, 15),
        ("9 6 add up to 15.", int, 15),
        ("\nIt is 15.", int, 15),
        ("There are 1,000 of them.", int, 1000),
        ("It comes to -$12.50 in all.", float, -12.5),
        ("It comes to -¢12.50 in all.", float, -12.5),
        ("No, it is not.", bool, False),
        ("That is not false, it is true.", bool, True),
        ("It is not positive at all, but Negative.", ost.Choice(["positive", "negative"]), "negative"),
        ("The task is In Progress now.", Literal["The end", "in_progress"], "in_progress"),
        ("It is due on 11 November 2023.", datetime.date, datetime.date(2023, 11, 11)),
        ("The capital is called Oslo.", ost.Regex("[A-Z][a-z]+"), "Oslo"),
        ("It is a play by Ben Jonson.", ost.Regex("[A-Z][a-z]+ [A-Z][a-z]+"), "Ben Jonson"),
        ("Please ring (555) 123-4567 today.", ost.Regex(r"\d{3}-\d{3}-\d{4}"), "555-123-4567"),
        ("Like so:\n```sql\nSELECT a FROM b\n```", ost.Regex(r"SELECT \w+ FROM \w+"), "SELECT a FROM b"),
        ("The first four primes are 2, 3, 5, and 7.", list[int], [2, 3, 5, 7]),
        ("There are 2 of them:\n\n1. Red\n2. White", list[Literal["blue", "red", "white"]], ["red", "white"]),
        ("The cities are Bern, New York, and Split.", list[str], ["Bern", "New York", "Split"]),
        ("No, never.", record(answer=bool), {"answer": False}),
    ],
)
def test_the_answer_is_taken_from_what_the_model_would_say(scripted, thought, constraint, value):
    result = scripted.generate(thought, constraint, "What is 9 plus 6?")
    assert (dict(result.value) if isinstance(value, dict) else result.value) == value
    assert (result.overruled, result.finish_reason) == ([], "stop")


def test_without_repair_the_first_word_is_the_answer_and_is_named(scripted):
    result = scripted.generate("9 plus 6 is 15.", int, repair=False)
    assert result.value == 9
    assert [(it.pointer, it.wanted, it.got) for it in result.overruled] == [("", "9 plus", "9")]


def test_the_model_chooses_among_several_values(scripted):
    assert scripted.generate("It sank on April 15, 1912.", int).value == 1912
    thought = "It had 15 decks and 1912 beds."
    assert scripted.generate([thought, f"{thought}\n\nAnswer: 1912"], int).value == 1912
    assert scripted.generate([thought, f"{thought}\n\nAnswer: 15."], int).value == 15


def test_a_thought_without_a_value_stays_in_view(scripted):
    thought = "Pigs have no wings."
    result = scripted.generate([thought, f"{thought}\n\nAnswer:\nNo"], bool)
    assert result.value is False
    assert [(it.wanted, it.got) for it in result.overruled] == [(thought, "false")]


@pytest.mark.parametrize(
    ("said", "question", "quote", "is_named"),
    [
        ("The text states that rent is due on Fridays.", None, "Rent is due on Fridays.", False),
        ('It says "not allowed" about pets, and rent is due too.', "", "not allowed", False),
        ("Rent falls due each Friday, it seems.", "", "Rent is due on Fridays.", False),
        ("Sadly, pets must stay outside.", "", "Pets are not allowed.", True),
        ("So rent is due on Fridays, and pets are not allowed.", "Any pets?", "Pets are not allowed.", False),
        ("So rent is due on Fridays, and pets are not allowed.", "Rules?", DOCUMENT[23:], False),
    ],
)
def test_a_quote_is_the_passage_that_the_model_cites_or_retells(scripted, said, question, quote, is_named):
    prompt = "Go." if question is None else f"Text: {DOCUMENT}\n{question}"
    result = scripted.generate(said, ost.Quote(DOCUMENT), prompt)
    assert result.value == quote and (question is None or bool(result.overruled) == is_named)
    evidence = record(evidence=Annotated[str, ost.Quote(DOCUMENT)])
    assert scripted.generate(json.dumps({"evidence": said}), evidence, prompt).value.evidence == quote


@pytest.mark.parametrize(
    ("said", "items", "is_named"),
    [
        ("Sure! Here they are:\n\n2 squared is 4.\n3 squared is 9.", [4, 9], False),
        ("1. Born: 1950\n2. Wed: 1975\n\nThat is 25 years apart.", [1950, 1975], False),
        ("Adding 10 to 2 and 3 gives 12 and 13.", [12, 13], False),
        ("They cost $4.50 and $1.25.", [4.5, 1.25], False),
        ("Kit is 4 years old, and Jo is 38.", [4, 38], True),
        ("The files are a.py and b.py. Both are new, it seems.", ["a.py", "b.py"], False),
        ("They are a fox, an owl (or two) and the hen.", ["fox", "owl", "hen"], False),
        ("It is striped, in the colours red, white, and blue.", ["red", "white", "blue"], False),
        (
            "Here:\n1. **Rust**: it has no garbage collector\n2. **Go**: it does have one",
            ["Rust", "Go"],
            False,
        ),
        ("The codes:\n\nE1: the job ran out of time\nE2: it had no disk left", ["E1", "E2"], False),
        ("- Ring: gold\n- Chain: silver", ["gold", "silver"], True),
        ("There are no cities in it.", [], False),
    ],
)
def test_a_list_has_the_items_that_the_model_would_give_in_words(scripted, said, items, is_named):
    kind = list[type(items[0]) if items else str]
    result = scripted.generate(said, kind, "Take 2 and 3, or 10.")
    assert (result.value, [it.pointer for it in result.overruled]) == (items, [""] * is_named)


def test_words_that_lead_to_the_data_are_not_taken_for_it(scripted):
    said = "Here is what you get for 7 and 9:\n\n[14, 18]"
    assert scripted.generate(said, list[int]).value == [14, 18]


def test_a_container_is_not_left_empty_in_silence(scripted):
    said = "Ivo is a baker."
    result = scripted.generate([said, "[ ]"], list[str])
    assert (result.value, [it.wanted for it in result.overruled]) == ([], [said])
    scripts = [said, "{ }", f'{said}\n\n{{"Ivo": "baker"}}']
    assert scripted.generate(scripts, dict[str, str]).value == {"Ivo": "baker"}
    result = scripted.generate(["Nobody has a job, no.", "{ }"], dict[str, str])
    assert (result.value, result.overruled) == ({}, [])


def test_beside_other_fields_a_list_does_not_take_all_of_a_thoughts_items(scripted):
    text = '{"people": [], "places": ["Bern", "Graz"]}'
    result = scripted.generate(["They are Bern and Graz.", text], record(people=list[str], places=list[str]))
    assert result.text == text


@pytest.mark.parametrize(
    ("wanted", "value"),
    [
        ('{"Peru": {"capital": "Lima"}}', {"Peru": "Lima"}),
        ('{"Peru":["Lima"]}', {"Peru": "Lima"}),
        ('{"stock": {"nuts": 7, "bolts": 3}}', {"nuts": 7, "bolts": 3}),
        ('{"name": "Lev", "age": 8}', {"Lev": 8}),
    ],
)
def test_an_object_that_is_nested_or_labelled_otherwise_is_respelled(scripted, wanted, value):
    kind = dict[str, type(next(iter(value.values())))]
    result = scripted.generate([wanted, json.dumps(value)], kind, "Lev is 8.")
    assert (result.value, result.overruled) == (value, [])


def test_a_key_with_several_values_stays_and_the_lost_ones_are_named(scripted):
    scripts = ['{"Eda": {"city": "Izmir", "age": 31}, "Jon": 8}', '{"Eda": 31}', '{"Eda": 31, "Jon": 8}']
    result = scripted.generate(scripts, dict[str, int])
    assert result.value == {"Eda": 31, "Jon": 8}
    assert [(it.pointer, "Izmir" in it.wanted) for it in result.overruled] == [("/Eda", True)]


def test_repair_does_not_choose_among_several_numbers_in_a_container(scripted):
    result = scripted.generate(['{"total": [3.5, 2.25]}', '{"total": 5.75}'], record(total=float))
    assert (result.value.total, [it.pointer for it in result.overruled]) == (5.75, ["/total"])


def test_several_values_go_into_a_free_string_as_the_model_writes_them(scripted):
    scripts = ['{"home": {"street": "Elm St", "city": "Reno"}}', '{"home": "Elm St, Reno"}']
    result = scripted.generate(scripts, record(home=str))
    assert (result.text, result.overruled) == (scripts[1], [])


@pytest.mark.parametrize(
    ("wanted", "kind", "text"),
    [
        ('{"matrix": [[1, 0], [0, 1]]}', list[list[int]], "[[1, 0], [0, 1]]"),
        ('{"vehicle": {"make": "Kia"}}', record(make=str), '{"make": "Kia"}'),
        ('[{"make": "Kia"}]', record(make=str), '{"make": "Kia"}'),
    ],
)
def test_the_answer_begins_inside_a_wrapper(scripted, wanted, kind, text):
    result = scripted.generate(wanted, kind)
    assert (result.text, result.overruled) == (text, [])


@pytest.mark.parametrize("repair", [True, False])
def test_a_container_in_the_place_of_a_number_is_named(scripted, repair):
    scripts = ['{"n": [1, 2]}', '{"n": -1}', '{"n": 1}']
    result = scripted.generate(scripts, record(n=int), repair=repair)
    assert (result.value.n, [it.pointer for it in result.overruled]) == (1 if repair else -1, ["/n"])


@pytest.mark.parametrize(
    ("wanted", "kind", "spelled"),
    [
        ('"11 November 2023"', datetime.date, '"2023-11-11"'),
        ('"June 5th, 2024 at 3:30 pm"', datetime.datetime, '"2024-06-05T15:30:00"'),
        ('"$1,200.50"', float, "1200.50"),
        ("1,200", int, "1200"),
        ("3.0", int, "3"),
        ('"twenty-five"', int, "25"),
        ("15 years", int, "15"),
        ("True", bool, "true"),
        ("None", str | None, "null"),
        ('"N/A"', int | None, "null"),
        ('"Credit Card"', Literal["cash", "card"], '"card"'),
        ('"IPHONE"', Literal["iPad", "iPhone"], '"iPhone"'),
    ],
)
def test_a_value_is_respelled_and_the_model_goes_on_from_it(scripted, wanted, kind, spelled):
    scripts = [f'{{"a": {value}, "b": "next"}}' for value in (wanted, spelled)]
    result = scripted.generate(scripts, record(a=kind, b=str), logprobs=0)
    assert (result.text, result.overruled) == (scripts[1], [])
    assert b"".join(it.bytes for it in result.logprobs).decode() == result.text


@pytest.mark.parametrize("options", [{}, {"seed": 1, "temperature": 0.5}], ids=["greedy", "sampled"])
@pytest.mark.parametrize(
    ("wanted", "meant"),
    [
        (r"r'\d+", r"r'\d+"),
        (r"a\.b", r"a\.b"),
        (r"C:\users", r"C:\users"),
        (r"it\'s", "it's"),
        ("one\ntwo", "one\ntwo"),
        ('say "hello', 'say "hello'),
    ],
)
def test_a_string_gets_the_escapes_that_the_model_left_out(scripted, wanted, meant, options):
    result = scripted.generate([f'{{"s": "{wanted}"}}', json.dumps({"s": meant})], record(s=str), **options)
    assert (result.value.s, result.overruled) == (meant, [])


@pytest.mark.parametrize("repair", [True, False])
def test_a_value_out_of_range_is_named(scripted, repair):
    result = scripted.generate('{"age": 150}', record(age=Annotated[int, Field(le=100)]), repair=repair)
    (overruled,) = result.overruled
    assert (overruled.pointer, overruled.wanted, overruled.got) == ("/age", "150", "15")
    assert overruled.allowed < 0.01 and "/age: the model wanted '150', and got '15'" in result.explain()


def test_a_date_that_can_be_read_in_two_ways_is_named(scripted):
    result = scripted.generate('{"d": "03/04/2025"}', record(d=datetime.date))
    assert [(it.wanted, it.got) for it in result.overruled] == [("03/04/2025", "2025-03-04")]


def test_whitespace_keys_and_punctuation_are_not_named(scripted):
    scripts = [
        "Here it is.",
        '{"name": "Ada"}',
        '{"full_name": "Ada"}',
        '{"full_name": "Ada", "age": 36, "x": 1}',
    ]
    closed = {**record(full_name=str, age=int).model_json_schema(), "additionalProperties": False}
    for repair in (True, False):
        result = scripted.generate(scripts, closed, repair=repair)
        assert (result.value, result.overruled) == ({"full_name": "Ada", "age": 36}, [])


def test_repair_costs_nothing_where_nothing_is_overruled_and_free_strings_stream(scripted):
    text = json.dumps({"day": "2023-11-11", "tags": ["a", "a", "b"], "story": "Once upon a time " * 4})
    kind = record(day=datetime.date, tags=list[str], story=str)
    plain, repaired = (scripted.generate(text, kind, repair=repair) for repair in (False, True))
    assert (repaired.text, repaired.stats) == (text, plain.stats)
    assert scripted.pieces.count(" upon") == 4


def test_under_sampling_there_is_no_thought(scripted):
    options = {"seed": 3, "temperature": 1.0, "max_tokens": 4}
    plain, repaired = (
        scripted.generate("9 plus 6 is 15.", int, repair=it, **options) for it in (False, True)
    )
    assert (repaired.text, repaired.stats) == (plain.text, plain.stats)
    assert scripted.generate("None", int | None, **options).text == "null"


@pytest.mark.parametrize("limit", [60, 1000])
def test_a_loop_ends_after_its_first_round(scripted, limit):
    script = '{"ids": ["x", ' + '"a", "b", "c", ' * 120
    ended = '{"ids": ["x", "a", "b", "c"], "n": 4}'
    result = scripted.generate([script, ended], record(ids=list[str], n=int), max_tokens=limit)
    assert (result.text, result.finish_reason) == (ended, "stop")
    assert [it.pointer for it in result.overruled] == ["/ids"] and result.stats.forward_passes < 600


def test_a_list_that_repeats_and_then_ends_is_left_alone(scripted):
    for items in (["ha"] * 25, [[0] * 8] * 3):
        assert scripted.generate(json.dumps(items), list[type(items[0])]).value == items


@pytest.mark.parametrize(
    ("prompt", "constraint", "text"),
    [
        ("The opposite of hot is ", None, "cold."),
        ("The opposite of hot is ", ost.Choice(["icy", "cold"]), "cold"),
        ("The opposite of hot is co", None, "ld."),
        ("The opposite of hot is", None, " cold."),
    ],
)
def test_a_prompt_that_ends_inside_a_token_is_healed(scripted, prompt, constraint, text):
    result = scripted.generate("The opposite of hot is cold.", constraint, prompt, chat=False, logprobs=0)
    assert (result.text, result.logprobs[0].token) == (text, " cold")


def test_a_begun_answer_is_healed(scripted):
    messages = [{"role": "user", "content": "Go."}, {"role": "assistant", "content": '{"a": "very '}]
    result = scripted.generate(
        '{"a": "very cold"}', record(a=str), messages, continue_final_message=True, logprobs=0
    )
    assert (result.value.a, result.logprobs[0].token) == ("very cold", " cold")


@pytest.mark.parametrize("options", [{}, {"seed": 1, "temperature": 0.5}], ids=["greedy", "sampled"])
@pytest.mark.parametrize(
    ("answer", "text"), [(record(qty=int), '{"qty": 7}'), (int, "7"), (ost.Choice(["none", "7"]), "7")]
)
def test_prose_is_decided_at_its_end(scripted, answer, text, options):
    tools = ost.Tools([tool(item={"type": "string"})], answer=answer)
    reply = scripted.generate("Let me check.\n" + call('{"item": "bolts"}'), tools, **options).value
    assert [it.arguments for it in reply.tool_calls] == [{"item": "bolts"}]
    reply = scripted.generate(["We have 7 of them.", f"We have 7 of them.\n\n{text}"], tools, **options).value
    assert (reply.content, reply.tool_calls) == (text, [])


@pytest.mark.parametrize(
    ("template", "form"),
    [
        ("qwen2_5", call('{"day": "%s"}')),
        (
            "qwen3_coder",
            "<tool_call>\n<function=f>\n<parameter=day>\n%s\n</parameter>\n</function>\n</tool_call>",
        ),
    ],
)
def test_the_arguments_of_a_call_are_repaired(smollm_tokenizer, template, form):
    scripted, tools = Scripted(smollm_tokenizer, trl_templates()[template]), ost.Tools([tool(day=DATE)])
    scripts = [form % "12 April 2024", form % "2024-04-12"]
    result = scripted.generate(scripts, tools)
    assert (result.value.tool_calls[0].arguments, result.overruled) == ({"day": "2024-04-12"}, [])
    (overruled,) = scripted.generate(scripts, tools, repair=False, close_by_limit=True).overruled
    assert (overruled.pointer, overruled.wanted) == ("/tool_calls/0/arguments/day", "12 April")


def test_the_answer_after_reasoning_is_repaired(scripted, smollm_tokenizer):
    result = scripted.generate("Hm, 3.</think>It is 15 or so.", int, start_after="</think>")
    assert (result.reasoning, result.value) == ("Hm, 3.", 15)
    thinking = Scripted(smollm_tokenizer, trl_templates()["qwen3"])
    result = thinking.generate("<think>\nHm, 3.\n</think>\n\nIt is 15 or so.", int)
    assert (result.reasoning, result.value) == ("Hm, 3.", 15)


@pytest.mark.parametrize("backend", ["xgrammar", "regex"])
def test_other_backends_are_repaired_too(smollm_tokenizer, backend):
    scripted = Scripted(smollm_tokenizer, backend=backend)
    assert scripted.generate("9 plus 6 is 15.", ost.Regex("[0-9]{1,3}"), "9 plus 6?").value == "15"


def test_a_repair_keeps_to_the_limits(scripted):
    kind, scripts = record(d=datetime.date), '{"d": "1 May 2023"}'
    for limit in range(14, 18):
        result = scripted.generate(scripts, kind, max_tokens=limit, close_by_limit=True)
        assert result.stats.tokens <= limit and isinstance(result.value, kind)
    assert scripted.generate("It is 15.", int, max_tokens=2).value == 15
    assert scripted.generate("It is 1500.", int, max_tokens=2).stats.tokens <= 2


def test_null_is_not_respelled_as_a_text(scripted):
    (overruled,) = scripted.generate('{"a": null}', record(a=str)).overruled
    assert overruled.wanted == "null" != overruled.got


def test_a_value_in_a_call_in_pythons_notation_is_named(scripted):
    tools = ost.Tools([tool(age={"type": "integer", "maximum": 100})], format="pythonic")
    (overruled,) = scripted.generate(["[f(age=150)]", "[f(age=15)]"], tools).overruled
    assert (overruled.pointer, overruled.wanted, overruled.got) == (
        "/tool_calls/0/arguments/age",
        "150",
        "15",
    )


@pytest.mark.parametrize(("ended", "longer"), [('"red"', '"red, and so on"'), ("5", "500"), ("5", "5.5")])
def test_a_value_does_not_grow_because_the_key_after_it_is_forbidden(scripted, ended, longer):
    scripts, kind = [f'{{"a": {ended}, "b": 1}}', f'{{"a": {longer}}}'], record(a=str | float)
    plain, repaired = (scripted.generate(scripts, kind, repair=it).text for it in (False, True))
    assert (plain, repaired) == (scripts[1], f'{{"a": {ended}}}')


def test_whitespace_does_not_go_on_for_ever(scripted):
    scripts = ["Here.", "{" + " \t" * 60]
    plain, repaired = (scripted.generate(scripts, ost.JsonObject(), repair=it).text for it in (False, True))
    assert repaired.count("\t") == 2 < plain.count("\t")


def test_a_value_is_repaired_after_a_first_wish_of_another_kind(scripted):
    scripts = ['{"d": true}', '{"d": "27 August 2018"}', '{"d": "2018-08-27"}']
    assert scripted.generate(scripts, record(d=datetime.date)).text == scripts[-1]


def test_an_overruled_string_does_not_go_on_in_escapes(scripted):
    scripts, kind = ['{"d": "27!"}', '{"d": "27\\u0030'], record(d=datetime.date)
    plain, repaired = (scripted.generate(scripts, kind, repair=it).text for it in (False, True))
    assert "27\\u0030" in plain and "\\" not in repaired


def test_a_word_after_a_string_does_not_open_it_again(scripted):
    assert scripted.generate(['["Go" and "C"]', '["Go", "C"]'], list[str]).value == ["Go", "C"]
