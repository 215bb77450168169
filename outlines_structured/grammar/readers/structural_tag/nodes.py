"""Each format of a structural tag as a node.

The free text and free tokens in a tag stop at that tag's end, so the end of the nearest tag is handed down.
As in xgrammar, it does not reach the free text of `dispatch` and `token_dispatch`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from outlines_structured.constraints import Constraint, Gbnf, JsonSchema, Lark
from outlines_structured.constraints.arguments import STYLES, Arguments
from outlines_structured.constraints.notes import NoEffect, below
from outlines_structured.constraints.schema_text import Verbatim, document_text
from outlines_structured.errors import LimitError
from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq

from ..composition import separated
from ..dispatch import text_dispatch, token_dispatch
from ..reading import Reading
from ..regex.ecma import parse_ecma
from ..regex.edges import for_fullmatch
from ..regex.lower import Lowering
from .fields import MOST, Field

_FIELDS = {
    "const_string": "value",
    "json_schema": "json_schema style any_order max_whitespace_cnt excludes",
    "qwen_xml_parameter": "json_schema any_order max_whitespace_cnt excludes",
    "regex": "pattern",
    "grammar": "grammar syntax",
    "tag": "begin content end",
    "triggered_tags": "triggers tags at_least_one stop_after_first excludes",
    "token_triggered_tags": "trigger_tokens tags at_least_one stop_after_first exclude_tokens",
    "tags_with_separator": "separator tags at_least_one stop_after_first",
    "sequence": "elements",
    "or": "elements",
    "repeat": "min max content",
    "optional": "content",
    "plus": "content",
    "star": "content",
    "token": "token",
    "dispatch": "rules loop excludes",
    "token_dispatch": "rules loop exclude_tokens",
    "any_text": "excludes max_tokens max_chars",
    "exclude_token": "exclude_tokens",
    "any_tokens": "exclude_tokens max_tokens",
}
"""A format without a `type` is the first here whose first field it has."""

_COUNTS = {"optional": (0, 1), "plus": (1, None), "star": (0, None)}


class _Around(NamedTuple):
    """What a format is inside of: how many others, and a tag with these ends."""

    depth: int = 0
    ends: tuple[str, ...] = ()
    end_tokens: tuple[int, ...] = ()


class FormatReader:
    def __init__(self, reading: Reading, *, verbatim: bool) -> None:
        self.notes: list[str] = []
        self._verbatim = verbatim
        self._reading, self._markers = reading, reading.markers

    def whole(self, tag: Field) -> ir.Node:
        if "structures" in tag.members() and "format" not in tag.members():
            return self._structures(tag)
        is_wrapped = "format" in tag.members() or tag.get("type", "").value in ("structural_tag", "")
        if is_wrapped:
            tag.get("type", "structural_tag").choice(["structural_tag"])
        return self._format(tag["format"] if is_wrapped else tag, _Around())

    def _format(self, field: Field, around: _Around, only: str | None = None) -> ir.Node:
        members, meter = field.members(), self._reading.meter
        meter.charge(100 + len(field.pointer) // 8)
        if around.depth > meter.limits.nesting:
            with field.locating():
                raise LimitError(
                    f"formats nest over {meter.limits.nesting} deep; flatten them or raise Limits.nesting"
                )
        if "type" in members:
            type_ = field["type"].choice([only] if only else _FIELDS)
        else:
            fitting = (name for name, fields in _FIELDS.items() if fields.split()[0] in members)
            type_ = only or next(fitting, "") or field["type"].text()
        for key in sorted(members.keys() - {"type", *_FIELDS[type_].split()}):
            self._note(field, NoEffect(f"{type_} has no field {key[: ir.LONGEST_NAME]!r}, so it is ignored"))
        read: Callable[[Field, _Around], ir.Node] = getattr(self, f"_read_{type_}")
        return read(field, around._replace(depth=around.depth + 1))

    def _note(self, field: Field, note: str) -> None:
        self._reading.meter.charge(len(field.pointer) + len(note))
        self.notes.append(below(field.pointer, note))

    def _part(self, field: Field, constraint: Callable[[], Constraint]) -> ir.Node:
        with field.locating():
            node, notes = self._reading.part(constraint())
        for note in notes:
            self._note(field, note)
        return node

    # Text

    def _read_const_string(self, field: Field, around: _Around) -> ir.Node:
        return self._markers.literal(field["value"].text())

    def _read_any_text(self, field: Field, around: _Around) -> ir.Node:
        excludes = [*field.get("excludes", []).markers(), *around.ends]
        text = self._markers.free_text(excludes, max_tokens=field.get("max_tokens", None).bound())
        most = field.get("max_chars", None).bound()
        if most is None or not isinstance(text, ir.Terminal):
            return text
        return replace(text, pattern=ir.And([text.pattern, ir.Repeat(ir.ANY_CHAR, 0, most)]))

    def _read_regex(self, field: Field, around: _Around) -> ir.Node:
        pattern, meter = field["pattern"], self._reading.meter
        text = pattern.text()
        with pattern.locating():
            node = Lowering(meter).every_match(for_fullmatch(parse_ecma(text, meter, flags="s")))
        for note in meter.take_notes():
            self._note(pattern, note)
        return ir.Terminal(node, name="the regex", runs_on=True)

    def _read_grammar(self, field: Field, around: _Around) -> ir.Node:
        text, syntax = field["grammar"].text(), field.get("syntax", "ebnf").choice(["ebnf", "lark"])
        return self._part(
            field["grammar"], lambda: Gbnf(text) if syntax == "ebnf" else Lark(text, dialect="llguidance")
        )

    def _read_json_schema(self, field: Field, around: _Around) -> ir.Node:
        return self._schema(field["json_schema"], field, field.get("style", "json").choice(STYLES))

    def _read_qwen_xml_parameter(self, field: Field, around: _Around) -> ir.Node:
        return self._schema(field["json_schema"], field, "qwen_xml")

    def _schema(self, schema: Field, options: Field, style: str) -> ir.Node:
        if not isinstance(schema.value, dict | bool | str):
            raise schema.error("a schema must be an object or a boolean")
        any_order = options.get("any_order", False).flag()
        excludes = tuple(options.get("excludes", []).markers())
        max_whitespace = options.get("max_whitespace_cnt", None).bound()

        def constraint() -> Constraint:
            given = Verbatim(document_text(schema.value)) if self._verbatim else schema.value
            closed = JsonSchema(given, key_order="any" if any_order else "schema").with_closed_objects()
            if style == "json" and not excludes and max_whitespace is None:
                return closed
            return Arguments(closed, STYLES[style], excludes, max_whitespace)

        return self._part(schema, constraint)

    # Tokens

    def _token_id(self, field: Field) -> int:
        token = field.token()
        with field.locating():
            return self._markers.token_id(token)

    def _token_ids(self, field: Field) -> list[int]:
        return [self._token_id(item) for item in field.items()]

    def _token(self, field: Field) -> ir.Node:
        token = field.token()
        with field.locating():
            return self._markers.token(token)

    def _other_token(self, field: Field, ids: Iterable[int]) -> ir.Node:
        """Any token but these and the format's `exclude_tokens`."""
        banned = [*self._token_ids(field.get("exclude_tokens", [])), *ids]
        with field.locating():
            return self._markers.tokens_but([(id_, id_) for id_ in banned], "any token")

    def _read_token(self, field: Field, around: _Around) -> ir.Node:
        return self._token(field["token"])

    def _read_exclude_token(self, field: Field, around: _Around) -> ir.Node:
        return self._other_token(field, around.end_tokens)

    def _read_any_tokens(self, field: Field, around: _Around) -> ir.Node:
        return repeat(self._other_token(field, around.end_tokens), 0, field.get("max_tokens", None).bound())

    # Combinations

    def _elements(self, field: Field, around: _Around) -> list[ir.Node]:
        return [self._format(one, around) for one in field["elements"].items(may_be_empty=False)]

    def _read_sequence(self, field: Field, around: _Around) -> ir.Node:
        return seq(self._elements(field, around))

    def _read_or(self, field: Field, around: _Around) -> ir.Node:
        return alt(self._elements(field, around))

    def _read_optional(self, field: Field, around: _Around) -> ir.Node:
        least, most = _COUNTS[field.get("type", "optional").value]
        return separated(self._format(field["content"], around), ir.EMPTY, least, most)

    _read_plus = _read_star = _read_optional

    def _read_repeat(self, field: Field, around: _Around) -> ir.Node:
        least, bound = field["min"].count(), field["max"]
        is_endless = type(bound.value) is int and (bound.value == -1 or bound.value > MOST)
        most = None if is_endless else bound.count(least)
        return separated(self._format(field["content"], around), ir.EMPTY, least, most)

    def _read_tag(self, field: Field, around: _Around) -> ir.Node:
        begin, end = field["begin"], field["end"]
        if isinstance(begin.value, dict):
            opening = self._format(begin, around, "token")
        else:
            opening = self._markers.literal(begin.text())
        if isinstance(end.value, dict):
            closing = self._format(end, around, "token")
            has_ids = self._markers.vocabulary is not None
            inside = _Around(around.depth, (), (self._token_id(end["token"]),) if has_ids else ())
        else:
            ends = [
                one.text()
                for one in (end.items(may_be_empty=False) if isinstance(end.value, list) else [end])
            ]
            closing = alt(map(self._markers.literal, ends))
            inside = _Around(around.depth, tuple(filter(None, ends)))
        return ir.Rule("a tag", ir.Seq([opening, self._format(field["content"], inside), closing]))

    def _tags(self, field: Field, around: _Around) -> list[tuple[Field, ir.Node]]:
        return [(tag, self._format(tag, around, "tag")) for tag in field["tags"].items(may_be_empty=False)]

    def _read_tags_with_separator(self, field: Field, around: _Around) -> ir.Node:
        least = int(field.get("at_least_one", False).flag())
        most = 1 if field.get("stop_after_first", False).flag() else None
        separator = self._markers.literal(field["separator"].text())
        return separated(alt(node for _, node in self._tags(field, around)), separator, least, most)

    # Dispatch

    def _structures(self, field: Field) -> ir.Node:
        tags, literal = [], self._markers.literal
        for one in field["structures"].items(may_be_empty=False):
            content = self._schema(one["schema"], Field({}), "json")
            tags.append((one, seq([literal(one["begin"].text()), content, literal(one["end"].text())])))
        return text_dispatch(self._by_trigger(field, tags), [], self._markers, loop=True)

    def _by_trigger(self, field: Field, tags: list[tuple[Field, ir.Node]]) -> dict[str, ir.Node]:
        triggers = [one.marker() for one in field["triggers"].items(may_be_empty=False)]
        groups: dict[str, list[ir.Node]] = {trigger: [] for trigger in triggers}
        for tag, node in tags:
            self._reading.meter.charge(len(groups))
            begin = tag["begin"].text()
            found = [trigger for trigger in groups if begin.startswith(trigger)]
            if len(found) != 1:
                raise tag["begin"].error(
                    f"a tag must begin with one of the triggers, and this has {len(found)}"
                )
            groups[found[0]].append(node)
        return {trigger: alt(nodes) for trigger, nodes in groups.items()}

    def _triggered(
        self, field: Field, tags: Iterable[ir.Node], dispatch: Callable[[bool], ir.Node]
    ) -> ir.Node:
        """With `at_least_one`, a tag comes first, with no text before it."""
        loop = not field.get("stop_after_first", False).flag()
        if not field.get("at_least_one", False).flag():
            return dispatch(loop)
        return seq([alt(tags), dispatch(True) if loop else ir.EMPTY])

    def _read_triggered_tags(self, field: Field, around: _Around) -> ir.Node:
        calls = self._by_trigger(field, self._tags(field, around))
        excludes = [*field.get("excludes", []).markers(), *around.ends]
        return self._triggered(
            field, calls.values(), lambda loop: text_dispatch(calls, excludes, self._markers, loop=loop)
        )

    def _read_token_triggered_tags(self, field: Field, around: _Around) -> ir.Node:
        triggers, tags = set(self._token_ids(field["trigger_tokens"])), self._tags(field, around)
        for tag, _ in tags:
            if (
                not isinstance(tag["begin"].value, dict)
                or self._token_id(tag["begin"]["token"]) not in triggers
            ):
                raise tag["begin"].error("a tag must begin with a token that is one of the trigger_tokens")
        calls, other = [node for _, node in tags], self._other_token(field, [*triggers, *around.end_tokens])
        return self._triggered(field, calls, lambda loop: token_dispatch(calls, other, loop=loop))

    def _rules(self, field: Field, around: _Around) -> list[tuple[Field, ir.Node]]:
        rules: list[tuple[Field, ir.Node]] = []
        for rule in field["rules"].items():
            if len(pair := rule.items()) != 2:
                raise rule.error("a rule must be a pair of a trigger and a format")
            rules.append((pair[0], ir.Rule("a rule", ir.Seq([self._format(pair[1], around)]))))
        return rules

    def _read_dispatch(self, field: Field, around: _Around) -> ir.Node:
        groups: dict[str, list[ir.Node]] = {}
        for trigger, node in self._rules(field, around):
            groups.setdefault(trigger.marker(), []).append(node)
        calls = {text: seq([self._markers.literal(text), alt(nodes)]) for text, nodes in groups.items()}
        excludes, loop = field.get("excludes", []).markers(), field.get("loop", True).flag()
        return text_dispatch(calls, excludes, self._markers, loop=loop)

    def _read_token_dispatch(self, field: Field, around: _Around) -> ir.Node:
        rules = self._rules(field, around)
        other = self._other_token(field, [self._token_id(trigger) for trigger, _ in rules])
        calls = [seq([self._token(trigger), node]) for trigger, node in rules]
        return token_dispatch(calls, other, loop=field.get("loop", True).flag())
