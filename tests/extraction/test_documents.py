import json
import random
import re
from html.parser import HTMLParser
from itertools import pairwise
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

import outlines_structured as ost
from outlines_structured.extraction.pieces import pieces, sentences

VISIT = re.compile(r"(?P<name>\w+) called\.(?:\s+It was (?P<day>\w+)\.)?")


class Visit(BaseModel):
    name: ost.Quoted
    day: ost.Quoted | None = None


def reader(most=None):
    return lambda turns: json.dumps(
        [it.groupdict() for it in VISIT.finditer(turns[-1][1])][:most], ensure_ascii=False
    )


def diary(seed, count):
    rng = random.Random(seed)
    lines = (
        f"{rng.choice(['Ann', 'Bob', 'Zoë'])} called. It was {rng.choice(['Monday', 'Friday'])}."
        + rng.choice([" ", "\n", "\r\n\r\n", " 🦩 Nothing else happened. "])
        for _ in range(count)
    )
    return "".join(lines)


@pytest.mark.parametrize(("length", "most"), [(None, None), (70, None), (110, None), (150, 1)])
def test_every_record_comes_once_in_order_with_its_own_offsets(replier, length, most):
    document = diary(length, 9)
    hits = replier.replying(reader(most)).extract(document, Visit, piece_length=length)
    expected = list(VISIT.finditer(document))
    assert [it.value for it in hits] == [Visit(**it.groupdict()) for it in expected]
    assert [it.spans for it in hits] == [
        {"/name": it.span("name"), "/day": it.span("day")} for it in expected
    ]
    assert all(it.confidence.keys() == {"/name", "/day"} and min(it.confidence.values()) > 0.9 for it in hits)


@pytest.mark.filterwarnings("error")
def test_an_answer_that_is_cut_off_is_finished_by_another(replier):
    document = diary(0, 5)
    assert len(replier.replying(reader()).extract(document, Visit, max_tokens=45)) == 5
    with pytest.warns(RuntimeWarning, match="cut off"):
        replier.replying(reader()).extract("Ann called.", Visit, max_tokens=4)


def test_repeats_and_empty_records_are_left_out_and_other_values_get_spans_too(replier):
    schema = {
        "type": "object",
        "properties": {"n": {"$ref": "#/$defs/n"}, "kind": {"type": "string"}},
        "$defs": {"n": {"type": "integer"}},
    }
    model = replier.replying('[{"n": 12, "kind": "fruit"}, {}, {"n": 12, "kind": "fruit"}]')
    [hit] = model.extract("112 is not 12 apples", schema, "Find the counts.")
    assert (hit.value, hit.spans) == ({"n": 12, "kind": "fruit"}, {"/n": (11, 13)})
    assert "Find the counts." in replier.conversations[0][0][1]


def test_asking_again_adds_no_record_whose_values_are_invented(replier):
    def reply(turns):
        return '[{"payer": "Ann", "sum": 120}]' if "Ann" in turns[-1][1] else '[{"payer": "Café", "sum": 10}]'

    hits = replier.replying(reply).extract("Café:\nAnn paid 120.", {"type": "object"})
    assert [it.value for it in hits] == [{"payer": "Ann", "sum": 120}] and replier.shown == ["Café:"]


def test_examples_are_a_record_a_list_or_none(replier):
    examples = [
        ("Al called.", {"name": "Al"}),
        ("Bo called. Cy called.", [Visit(name="Bo"), {"name": "Cy"}]),
        ("No one.", None),
    ]
    replier.replying(reader()).extract("Ann called.", list[Visit], examples=lambda _: examples)
    assert replier.shown[1::2] == ['[{"name": "Al"}]', '[{"name": "Bo"}, {"name": "Cy"}]', "[]"]


def test_a_record_that_its_validators_keep_refusing_is_left_out_with_a_warning(replier):
    def no_bob(name):
        assert "Bob" not in name, "not him"
        return name

    kind = Annotated[ost.Quoted, Field(pattern="^(Ann|Bob)$"), AfterValidator(no_bob)]
    with pytest.warns(RuntimeWarning, match="not him"):
        hits = replier.replying('["Bob", "Ann"]').extract("Bob and Ann", kind, retries=0)
    assert [(it.value, it.spans) for it in hits] == [("Ann", {"": (8, 11)})]


@pytest.mark.parametrize("document", ["", " \n", "...", "No code here. " * 500])
def test_where_no_words_fit_the_model_is_not_even_asked(replier, document):
    assert replier.replying("[]").extract(document, Annotated[ost.Quoted, Field(pattern=r"^\d+$")]) == []
    assert not replier.conversations


def test_a_real_model_on_a_document_longer_than_its_context(tiny):
    document = "".join(f"{'Some words. ' * 90}Ticket T{n} is done.\n" for n in range(3))
    hits = tiny.extract(
        document,
        Annotated[ost.Quoted, Field(pattern=r"^T\d$")],
        max_tokens=20,
        logit_bias=dict.fromkeys(tiny.vocabulary.encode(b"]"), 50),
    )
    spans = [it.spans[""] for it in hits]
    assert spans == sorted({*spans}) and [document[a:b] for a, b in spans] == [it.value for it in hits]


def test_the_notebook_view_marks_the_hits_and_text_stays_text(replier):
    document = '<script>x</script> & "Ann called. <b>It was $5$.'
    hits = replier.replying(reader()).extract(document, Visit)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(hits._repr_html_())
    assert tags == ["pre", "mark"] and "".join(texts) == document and texts[1] == "Ann"


@pytest.mark.parametrize("seed", range(30))
def test_pieces_overlap_cover_the_document_and_keep_to_their_length(seed):
    rng = random.Random(seed)
    parts = ["word ", "End. ", "\n", "\n\n", "句。", "x" * 70, "Dr. ", ", "]
    document = "".join(rng.choices(parts, [rng.random() ** 3 for _ in parts], k=300))
    length = rng.randrange(20, 200)
    found = sentences(document, length // 2)
    spans = [(found[it[0]].start, found[it[-1]].end) for it in pieces(found, length)]
    assert spans[0][0] == 0 and spans[-1][1] == len(document)
    assert all(end - start <= length for start, end in spans)
    assert all(one[0] < two[0] < one[1] < two[1] for one, two in pairwise(spans))


def test_pieces_end_at_natural_borders():
    paragraph = "Dr. Li came at 5 p.m. on\nfoot. She left.\n\n"
    found = sentences(paragraph * 9, 50)
    assert [paragraph[it.start : it.end] for it in found[:2]] == [
        "Dr. Li came at 5 p.m. on\nfoot. ",
        "She left.\n\n",
    ]
    assert all(found[it[-1]].end % len(paragraph) == 0 for it in pieces(found, 120))
