"""How the command reads its rows and examples, without a model."""

import argparse
import csv
import datetime
import io
import json
import random
from decimal import Decimal

import pytest

import outlines_structured as ost
from outlines_structured.cli.exact_json import dumps
from outlines_structured.cli.examples import read_examples
from outlines_structured.cli.rows import read_rows
from outlines_structured.generation.options import Options

CLEAN = 'id,name,note\n007,Pâté,"Soft, ""fine""; rich"\n008,Rye,1.50\n'
ROWS = [
    ({"id": "007", "name": "Pâté", "note": 'Soft, "fine"; rich'}, 'Pâté: Soft, "fine"; rich'),
    ({"id": "008", "name": "Rye", "note": "1.50"}, "Rye: 1.50"),
]


@pytest.fixture
def read(tmp_path):
    def run(data, name="in.csv", template="{name}: {note}", **options):
        if data is not None:
            (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return list(read_rows(str(tmp_path / name), Options(), None, template, **options))

    return run


def saved(rows=None, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows or csv.reader(io.StringIO(CLEAN)))
    return text.getvalue()


SAVED_FORMS = {
    "clean": CLEAN,
    "Excel's UTF-8": saved().encode("utf-8-sig"),
    "Excel's Unicode text": saved(delimiter="\t").encode("utf-16"),
    "semicolons": saved(delimiter=";"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "old Mac": saved(lineterminator="\r"),
    "sep line": "sep=;\n" + saved(delimiter=";"),
    "title": "Stock, March,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n \n").rstrip(),
    "empty column": CLEAN.replace("\n", ",\n"),
    "typed header": CLEAN.replace("id,name,note", "id ,Name, NOTE"),
    "spaced": 'id, name, note\n007, Pâté, "Soft, ""fine""; rich"\n008, Rye, 1.50\n',
    "fenced": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("name", ["in.CSV", "in.txt"])
@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_table_reads_the_same_however_it_was_saved(read, form, name):
    assert [(row.copied, row.prompt) for row in read(SAVED_FORMS[form], name)] == ROWS


def test_any_cells_come_back_as_they_were_written(read):
    draw = random.Random(0)
    cells = [
        ["x" + "".join(draw.choices('a ,;\t"\n{}é', k=draw.randrange(9))) for _ in "ab"] for _ in range(200)
    ]
    cells += [[" a", "b" * 200_000]]
    for separator in ",;\t":
        rows = read(saved([["name", "note"], *cells], delimiter=separator))
        assert [list(row.copied.values()) for row in rows] == cells


def test_a_title_is_left_out_with_a_note(read, capsys):
    assert [row.prompt for row in read("Note,\nid,note\n1,a\n", template="{note}")] == ["a"]
    assert "line 2 is the header; left out above it: ['Note,']" in capsys.readouterr().err


def test_one_column_has_no_separator(read):
    rows = read('note\nsoft, fine; rich\n"a ""b"""\n', template="{note}")
    assert [row.prompt for row in rows] == ["soft, fine; rich", 'a "b"']


def test_columns_without_a_name_of_their_own_are_kept(read):
    [row] = read(",note,x,x\n0,a,1,2\n", template="{note}")
    assert row.copied == {"column_1": "0", "note": "a", "x": "1", "x_4": "2"}


def test_a_column_may_be_a_question(read):
    assert read("Why (briefly)?,id\nprice,1\n", template="{Why (briefly)?}!")[0].prompt == "price!"
    assert read(None, template="{id} {Why (briefly)?} {a, b}")[0].prompt == "1 price {a, b}"


def test_tsv_may_be_saved_without_quoting(read):
    rows = read('name\tnote\n"Best" rye\t5" wide\n"Open\tb\nc\td\n', "in.tsv")
    assert [row.prompt for row in rows] == ['"Best" rye: 5" wide', '"Open: b', "c: d"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"1,a,b,c", "has 4 cells, and the header 3; put a cell that holds ','"),
        (b"1,a", "has 2 cells"),
        (b'1,"a,b', "not CSV"),
        (b"1,caf\xe9,b", "byte 0xe9 is not UTF-8; save it as UTF-8, or name its --encoding"),
    ],
)
def test_a_bad_line_spoils_no_other(read, line, message):
    before, bad, after = read(b'id,name,note\n0,"a\na",b\n' + line + b"\n2,c,d\n")
    assert (before.prompt, after.prompt) == ("a\na: b", "c: d")
    assert message in str(bad.error) and bad.place.endswith("line 4") and after.place.endswith("line 5")


def test_another_encoding_can_be_named(read):
    assert [(row.copied, row.prompt) for row in read(CLEAN.encode("cp1252"), encoding="cp1252")] == ROWS


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        ("id,title\n1,a\n", "in.csv", "needs a header with 'name' and 'note'.*'id,title'"),
        ("name,note,note\n", "in.csv", "2 columns have the name 'note'"),
        ("PK", "in.xlsx", "save its sheet as CSV"),
        (CLEAN, "in.parquet", "cannot be read as Parquet"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused(read, data, name, message):
    with pytest.raises(ost.Error, match=message):
        read(data, name)


def test_without_a_template_cells_may_be_options(read):
    first, second = read("prompt,max_tokens,drafts,regex,stop\n12,5,FALSE,007,\nb,,,,1\n", template=None)
    assert (first.prompt, first.options.max_tokens, first.options.drafts) == ("12", 5, False)
    assert (first.constraint, second.constraint, second.options) == (
        ost.Regex("007"),
        None,
        Options(stop="1"),
    )


def test_under_a_template_every_field_is_data(read):
    fields = {"city": "Oslo", "temperature": 21.5, "regex": "(", "choice": 1, "prompt": "a", "seed": "rye"}
    [row] = read(json.dumps(fields), "in.jsonl", "In {city}?")
    assert (row.prompt, row.options, row.constraint, row.copied) == ("In Oslo?", Options(), None, fields)


def test_copied_numbers_keep_their_digits(read):
    line = '{"a": 1.10, "b": [1e400, {"c": 0.12345678901234567890123}], "d": -0, "e": %s}' % ("9" * 5000)
    first, second = read(line + '\n{"a": NaN, "b": [-Infinity]}', "in.jsonl", "{a} {b}")
    assert (dumps(first.copied), first.prompt) == (line, '1.10 [1e400, {"c": 0.12345678901234567890123}]')
    assert dumps(second.copied) == '{"a": null, "b": ["-Infinity"]}'


def test_parquet_keeps_its_types(read, tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {
        "name": ["007", None],
        "note": [Decimal("1.50"), None],
        "share": arrow.array([0.1, float("nan")], "float32"),
        "day": [datetime.date(2024, 3, 1), None],
        "at": arrow.array([1, None], arrow.timestamp("ns")),
        "tags": [["a"], []],
    }
    parquet.write_table(arrow.table(columns), tmp_path / "in.parquet", row_group_size=1)
    first, second = read(None, "in.parquet")
    assert (first.prompt, second.prompt) == ("007: 1.50", ": ")
    assert dumps(first.copied) == (
        '{"name": "007", "note": 1.50, "share": 0.1, "day": "2024-03-01", '
        '"at": "1970-01-01T00:00:00.000000001", "tags": ["a"]}'
    )
    assert list(json.loads(dumps(second.copied)).values()) == [None] * 5 + [[]]


HOUSE = ost.JsonSchema(
    {"properties": {"number": {"type": "string"}, "rooms": {"type": "integer"}}, "required": ["number"]}
)


@pytest.mark.parametrize(
    ("data", "constraint", "template", "pairs"),
    [
        (
            '{"text": "a", "value": {"number": "1"}}\n["b", null]',
            HOUSE,
            None,
            [("a", {"number": "1"}), ("b", None)],
        ),
        (
            "id,text,number,rooms\n1,a,12,3\n2,b,007,",
            HOUSE,
            None,
            [("a", {"number": "12", "rooms": 3}), ("b", {"number": "007"})],
        ),
        ('text,value\na,"{""number"": ""1""}"', HOUSE, None, [("a", {"number": "1"})]),
        ("name,section\nrye,12", None, "Of {name}?", [("Of rye?", "12")]),
        ("id,text,Label\n1,rye,bread", None, "Of {name}?", [("Of rye?", "bread")]),
        (
            '{"input_text": "a", "text": "x", "value": "x", "finish_reason": "stop"}',
            None,
            "{text}?",
            [("a?", "x")],
        ),
    ],
)
def test_examples_are_read_in_their_usual_shapes(tmp_path, data, constraint, template, pairs):
    (tmp_path / "examples").write_text(data)
    args = argparse.Namespace(examples=str(tmp_path / "examples"), encoding=None)
    assert read_examples(args, constraint, template) == pairs
