"""From a subschema to a term: the keywords that combine schemas, and references.

A subschema is read when its form is first asked for, and then only its own keywords: its children are
further unread terms. Its operands keep the order of its keywords, which sets the order of the keys.
"""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum, auto
from functools import cache
from typing import Any, NamedTuple, TypeGuard

from outlines_structured.constraints.notes import NoEffect, prefixed
from outlines_structured.constraints.schema_keywords import (
    ANNOTATIONS,
    DRAFT_4,
    DRAFT_2020,
    KEYWORDS,
    NOTES,
    TYPE_SPELLINGS,
)
from outlines_structured.errors import ConstraintError, LimitError
from outlines_structured.grammar import ir

from ..regex import read_ecma_pattern
from .assertions import ASSERTIONS, own_form, type_shapes
from .contents import Contents
from .context import Context
from .dialects import ANY_DRAFT
from .locations import ROOT, Location, error_at, limit_at
from .references import RECURSIVE_ANCHOR, Resolver, Resource, Target, Unresolved
from .repairs import NUMERIC, repaired
from .shapes import (
    EVERYTHING,
    FALSE,
    STRINGS,
    TRUE,
    TYPES,
    UNREAD,
    Form,
    Kind,
    Objects,
    Op,
    Strings,
    Term,
    between,
    exactly,
    where_kind,
)
from .string_formats import read_format
from .typos import meant_keyword
from .values import check_names, expect, json_type

_PLAIN_TYPES = {name: exactly((shape,)) for name, shape in TYPES.items()}
_TYPE_NAMES = tuple(TYPES)  # which, unlike a set, can be asked about any JSON value
_COMMON = ANNOTATIONS | (ASSERTIONS & DRAFT_4 & DRAFT_2020) | {"$id", "id", "$schema"}
"""The keys that mean the same in every draft, and that combine no subschemas."""
_ONLY_TYPE = ANNOTATIONS | {"$id", "id", "type"}
_ONLY_REFERENCE = ANNOTATIONS | {"$ref"}
_STRING_FORMAT = frozenset({"type", "format"})
_DESCRIPTIVE_FORMATS = frozenset(
    {"binary", "byte", "double", "enum", "float", "int32", "int64", "password", "uint32", "uint64"}
    | {"base64", "base64url", "color", "directory-path", "file-path", "json-string", "path", "regex"}
)
"""What OpenAPI, Gemini and Pydantic write to describe a type. Nobody expects these to restrict it."""
_FAMILIAR = KEYWORDS | ANNOTATIONS | {"$id", "id", "$schema"}
_STANDARD = _FAMILIAR | {"$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary", NOTES}
_STANDARD |= {"contentEncoding", "contentMediaType", "contentSchema"}
_HIDING_NULL = ("$ref", "allOf", "anyOf", "oneOf", "enum", "const")
"""By the letter of OpenAPI, `nullable` only widens `type`, and these still rule null out."""
_DEPENDENCIES = frozenset({"dependencies", "dependentRequired", "dependentSchemas"})
"""These come last among the operands, wherever they stand, and so do not upset the order of the keys."""
_UNEVALUATED = {"unevaluatedItems": Op.UNEVALUATED_ITEMS, "unevaluatedProperties": Op.UNEVALUATED_KEYS}


class Mode(IntEnum):
    """What a subschema is read for. It passes to the subschemas that apply to the same value."""

    VALUES = auto()
    EVALUATING = auto()
    """Under an `unevaluated...` keyword, where shapes record what they evaluate."""
    NAMES = auto()
    """Under `propertyNames`, where only strings matter."""


_SCHEMA, _EVALUATING = Op.SCHEMA, Mode.EVALUATING  # a member is slow to look up in its enum


class DynamicScope(NamedTuple):
    resource: Resource
    dynamic: tuple[tuple[str, Resource], ...]
    """For each dynamic anchor, the outermost resource on the way here that has it."""


class Subschemas:
    """What the subschemas of one schema share."""

    def __init__(
        self, context: Context, resolver: Resolver, contents: Contents, *, strict: bool, dynamic: bool
    ) -> None:
        self.contents = contents
        self.context = context
        self.resolver = resolver
        self.strict = strict
        self._dynamic = dynamic
        self._targets: dict[tuple[object, ...], Term] = {}
        self.references: dict[tuple[str, DynamicScope, Mode], Term] = {}
        self._patterns: dict[str, ir.Node] = {}

    def close(self) -> None:
        """Break the cycles through the reader, so that the terms need not wait for the garbage collector."""
        self._targets.clear()
        self.references.clear()

    def root(self, top: Target) -> Term:
        return self.target(top, DynamicScope(top.resource, ()), Mode.VALUES)

    def target(self, target: Target, scope: DynamicScope, mode: Mode) -> Term:
        """The term of what a reference names: the same one each time."""
        raw, location, resource = target
        if type(raw) is not dict:
            return _boolean_schema(raw, location)
        scope = self.enter(scope, resource)
        key = (id(raw), scope, mode)
        if key not in self._targets:
            if scope.dynamic:
                self.context.charge(200 + 20 * len(scope.dynamic))
            self._targets[key] = Subschema(self, raw, location, scope, mode, 0)
        return self._targets[key]

    def enter(self, scope: DynamicScope, resource: Resource) -> DynamicScope:
        if not self._dynamic:
            return scope if resource is scope.resource else DynamicScope(resource, ())
        self.resolver.index()
        bound = dict.fromkeys(resource.dynamic_anchors, resource) | dict(scope.dynamic)
        return DynamicScope(resource, tuple(sorted(bound.items())))

    def pattern(self, source: str, location: Location) -> ir.Node | None:
        """None if it is dropped."""
        if source not in self._patterns:
            self.context.charge(10 * len(source))
            try:
                self._patterns[source] = read_ecma_pattern(source, self.context.meter)
            except LimitError as error:
                raise limit_at(location, f"in the pattern, {error}") from error
            except ConstraintError as error:
                self.context.meter.take_notes()  # they do not hold for a pattern that is dropped
                self.drop(location, f"in the pattern, {error}")
                return None
            for note in prefixed("in the pattern, ", self.context.meter.take_notes()):
                self.context.note(location, note)
        return self._patterns[source]

    def drop(self, location: Location, cause: str) -> None:
        """Refuse what cannot be enforced or, with strict=False, list it."""
        if self.strict:
            raise error_at(location, f"{cause}\nWith strict=False it is dropped.")
        self.context.note(location, NoEffect(f"dropped: {cause.splitlines()[0]}"))


def _boolean_schema(raw: Any, location: Location) -> Term:
    if type(raw) is not bool:
        raise error_at(location, f"a schema must be an object or a boolean, not {json_type(raw)}")
    return TRUE if raw else FALSE


def _are_types(names: Any) -> TypeGuard[list[str]]:
    """Whether the value of `type` is a short array that needs no repair."""
    return type(names) is list and 0 < len(names) <= 3 and all(map(_TYPE_NAMES.__contains__, names))


@cache
def _union_of_types(*names: str) -> Term:
    return exactly(tuple(type_shapes({"type": list(names)}, ROOT)))


def _key_order_of(raw: Any) -> Term:
    """Restricts nothing. It gives the keys of a failed condition the places they have when it holds."""
    names = raw.get("properties") if type(raw) is dict else None
    if type(names) is not dict:
        return TRUE
    return exactly(where_kind(Kind.OBJECT, Objects(dict.fromkeys(names, TRUE), declared=tuple(names))))


def _string_forms(shapes: tuple[Strings, Strings], only_strings: bool) -> tuple[Form, Form]:
    """From the inner and the outer shape of a keyword about strings."""
    inner, outer = ((shape,) if only_strings else where_kind(Kind.STRING, shape) for shape in shapes)
    return inner, inner if shapes[0] is shapes[1] else outer


def _dropped(kind: Kind | None = None) -> Term:
    """Stands for a dropped keyword: it lets everything pass, and so does its negation."""
    return between(EVERYTHING, () if kind is None else where_kind(kind))


class Subschema(Term):
    __slots__ = ("_depth", "_dropped", "_mode", "_reader", "_scope", "context", "evaluating", "raw")
    location: Location

    def __init__(
        self,
        reader: Subschemas,
        raw: dict[str, Any],
        location: Location,
        scope: DynamicScope,
        mode: Mode,
        depth: int,
    ) -> None:
        self.op = UNREAD
        self.inner = self.outer = None
        self.raw = raw
        self.location = location
        self._reader = reader
        self._scope = scope
        self._mode = mode
        self._depth = depth
        self.context = reader.context
        self.evaluating = mode is _EVALUATING

    @property
    def contains_evaluates(self) -> bool:
        return self._scope.resource.dialect.contains_evaluates

    def child(self, raw: Any, location: Location, mode: Mode = Mode.VALUES) -> Term:
        if type(raw) is not dict:
            if type(raw) is str and (meant := TYPE_SPELLINGS.get(raw.lower())):
                self.context.note(location, f"{raw!r} is taken as a schema with that type")
                return _PLAIN_TYPES.get(meant, TRUE)
            return _boolean_schema(raw, location)
        if self._depth >= self.context.limits.nesting:
            raise limit_at(
                location,
                f"subschemas nest more than {self._depth} deep; flatten them or raise Limits.nesting",
            )
        if _ONLY_TYPE.issuperset(raw):
            name = raw.get("type")
            if type(name) is str and name in _PLAIN_TYPES:
                return _PLAIN_TYPES[name]
            if "type" not in raw:
                return TRUE
            if _are_types(name):
                return _union_of_types(*name)
        elif raw.get("$ref") is not None and _ONLY_REFERENCE.issuperset(raw):
            return self._reference(raw, "$ref", location, mode)
        return Subschema(self._reader, raw, location, self._scope, mode, self._depth + 1)

    def pattern(self, source: str, location: Location, kind: Kind) -> ir.Node | None:
        """None if the pattern, which restricts values of `kind`, is dropped."""
        pattern = self._reader.pattern(source, location)
        if pattern is None:
            self._dropped += (_dropped(kind),)
        return pattern

    def read(self) -> None:
        self._dropped: tuple[Term, ...] = ()
        raw = self.raw
        if "$id" in raw or "id" in raw:
            resource = self._reader.resolver.enter(raw, self.location, self._scope.resource)
            self._scope = self._reader.enter(self._scope, resource)
        if self._is_common():
            return self._read_assertions(raw)
        raw = self._keywords_in_force()
        if not raw and type(self.location) is str:
            self._note_unknown_top()
        self._read_keywords(raw)
        if raw.get("nullable") is True:
            self._allow_null(raw)

    def _is_common(self) -> bool:
        """Whether all the keywords are assertions that are in force and need no repair and no note."""
        raw = self.raw
        name = raw.get("type")
        has_type = name in TYPES if type(name) is str else _are_types(name)
        if not has_type or not _COMMON.issuperset(raw) or None in raw.values():
            return False
        if "$schema" in raw and self._scope.resource.dialect is ANY_DRAFT:
            return False
        return NUMERIC.isdisjoint(raw) or {type(raw[key]) for key in NUMERIC.intersection(raw)} == {int}

    def _read_assertions(self, raw: Mapping[str, Any]) -> None:
        form = own_form(self, raw)
        self.op = _SCHEMA
        if self._dropped:
            self.operands = (exactly(form), *self._dropped)
        else:
            self.inner = self.outer = form

    def _note_unknown_top(self) -> None:
        if unknown := [repr(key[:40]) for key in self.raw if key not in _STANDARD]:
            listed = ", ".join(unknown[:5])
            self.context.note(
                self.location, NoEffect(f"no keyword stands beside {listed}, so any JSON value fits")
            )

    def _allow_null(self, raw: Mapping[str, Any]) -> None:
        hiding = [key for key in _HIDING_NULL if key in raw and not (key == "enum" and None in raw[key])]
        if not hiding:
            return
        self.context.note((self.location, "nullable"), f"null is allowed, whatever {hiding[0]} says")
        rest = Term(self.op, self.operands if self.inner is None else (), self.location)
        rest.inner, rest.outer = self.inner, self.outer
        self.op, self.operands = Op.ANY, (rest, _PLAIN_TYPES["null"])
        self.inner = self.outer = None

    def _read_keywords(self, raw: Mapping[str, Any]) -> None:
        if ASSERTIONS.issuperset(raw):
            return self._read_assertions(raw)
        if raw.keys() == _STRING_FORMAT and raw["type"] == "string":
            self.op = Op.SCHEMA
            self.inner, self.outer = self._format(raw, only_strings=True)
            return
        unevaluated = [] if self._mode is Mode.NAMES else [key for key in _UNEVALUATED if key in raw]
        if unevaluated:
            self._mode, self.evaluating = Mode.EVALUATING, True
        own = [] if ASSERTIONS.isdisjoint(raw) else [exactly(own_form(self, raw))]
        operands = []
        for keyword in sorted(raw, key=_DEPENDENCIES.__contains__):
            if keyword == "properties":
                operands += own
                own = []
            elif keyword not in ASSERTIONS:
                operands += self._applicator(raw, keyword)
        operands = [*dict.fromkeys(own + operands), *self._dropped]
        for keyword in unevaluated:
            rest = self.child(raw[keyword], (self.location, keyword))
            operands = [
                Term(_UNEVALUATED[keyword], (Term(Op.SCHEMA, operands, self.location), rest), self.location)
            ]
        self.op, self.operands = Op.SCHEMA, operands

    def _keywords_in_force(self) -> dict[str, Any]:
        raw, reader = self.raw, self._reader
        dialect = self._scope.resource.dialect
        keywords = dialect.keywords
        if dialect.ref_hides_siblings and raw.get("$ref") is not None:
            keywords = frozenset({"$ref"})
        in_force = {}
        for key, value in raw.items():
            if key in keywords:
                if key == "type":
                    is_sound = type(value) is str and value in TYPES
                else:
                    is_sound = type(value) is int if key in NUMERIC else value is not None or key == "const"
                if (
                    is_sound
                    or (value := repaired(reader.context, key, value, (self.location, key))) is not None
                ):
                    in_force[key] = value
            elif key in KEYWORDS:
                where = "beside $ref in" if key in dialect.keywords else "in"
                reader.context.note(
                    (self.location, key), NoEffect(f"{key} has no effect {where} {dialect.name}")
                )
            elif key == NOTES and type(value) is list:
                for note in value:
                    if type(note) is str:
                        reader.context.note(self.location, note)
            elif key == "propertyOrdering" and value:
                note = "propertyOrdering has no effect here, or names what properties does not"
                reader.context.note((self.location, key), NoEffect(note))
            elif key == "x-guidance":
                note = "x-guidance counts only at the top of a %json; JsonSchema has the option whitespace"
                reader.context.note((self.location, key), NoEffect(note))
            elif key not in _FAMILIAR and (meant := meant_keyword(key)) and meant not in raw:
                self._misspelt(key, meant)
            elif key == "$schema" and dialect is ANY_DRAFT:
                reader.context.note((self.location, key), "not a known draft, so those of all drafts count")
        return in_force

    def _misspelt(self, key: str, meant: str) -> None:
        """An unknown key is an annotation, unless it is plainly `type`, at the top or on its own."""
        cause = f"{key!r} is not a keyword; did you mean {meant!r}?"
        value = self.raw[key]
        names_a_type = meant == "type" and type(value) is str and value in TYPES
        if names_a_type and (self.location == ROOT or (key.isalpha() and KEYWORDS.isdisjoint(self.raw))):
            self._reader.drop((self.location, key), cause)
        else:
            self.context.note((self.location, key), NoEffect(cause))

    def _applicator(self, raw: Mapping[str, Any], keyword: str) -> list[Term]:
        """The operands that a keyword adds."""
        location, mode = (self.location, keyword), self._mode
        match keyword:
            case "$ref" | "$dynamicRef" | "$recursiveRef":
                return [self._reference(raw, keyword, self.location, mode)]
            case "format":
                return [between(*self._format(raw, only_strings=False))]
            case "x-outlines":
                return [self._in_string(expect(raw, keyword, dict, self.location), location)]
            case "allOf" | "anyOf" | "oneOf":
                schemas = expect(raw, keyword, list, self.location)
                branches = [
                    self.child(schema, (location, index), mode) for index, schema in enumerate(schemas)
                ]
                if keyword == "allOf" or len(branches) == 1:
                    return branches
                return [
                    Term(
                        Op.ONE if keyword == "oneOf" else Op.SOME if self.evaluating else Op.ANY,
                        branches,
                        location,
                    )
                ]
            case "not":
                negated = self.child(raw[keyword], location, Mode.VALUES if self.evaluating else mode)
                return [Term(Op.NOT, (negated,), location)]
            case "if" if "then" in raw or "else" in raw or self.evaluating:
                return [self._conditional(raw)]
            case "dependencies" | "dependentRequired" | "dependentSchemas" if mode is not Mode.NAMES:
                entries = expect(raw, keyword, dict, self.location)
                check_names(entries, location)
                return [self._dependency(name, needs, (location, name)) for name, needs in entries.items()]
            case "propertyNames" if mode is not Mode.NAMES:
                return [Term(Op.NAMES, (self.child(raw[keyword], location, Mode.NAMES),), location)]
        return []

    def _reference(self, raw: Mapping[str, Any], keyword: str, location: Location, mode: Mode) -> Term:
        reader, scope = self._reader, self._scope
        reference = expect(raw, keyword, str, location)
        term = reader.references.get((reference, scope, mode)) if keyword == "$ref" else None
        if term is not None:
            return term
        try:
            target = reader.resolver.resolve(reference, scope.resource)
        except Unresolved as error:
            pasted = reader.resolver.pasted_definition(reference, location, scope.resource)
            if pasted is None:
                reader.drop((location, keyword), str(error))
                return _dropped()
            reader.context.note(pasted.location, f"taken for {reference!r}, which names nothing from the top")
            return reader.target(pasted, scope, mode)
        if keyword == "$ref":
            term = reader.references[reference, scope, mode] = reader.target(target, scope, mode)
            return term
        anchor = RECURSIVE_ANCHOR if keyword == "$recursiveRef" else reference.partition("#")[2]
        if anchor in target.resource.dynamic_anchors:
            target = dict(scope.dynamic).get(anchor, target.resource).dynamic_anchors[anchor]
        return reader.target(target, scope, mode)

    def _format(self, raw: Mapping[str, Any], *, only_strings: bool) -> tuple[Form, Form]:
        """The inner and the outer form."""
        name, location = expect(raw, "format", str, self.location), (self.location, "format")
        known = read_format(name)
        if known is None:
            note = f"format {name!r} is unknown, and only an annotation"
            self.context.note(location, note if name in _DESCRIPTIVE_FORMATS else NoEffect(note))
        elif known.narrowed:
            self.context.note(location, f"narrowed: format {name!r} {known.narrowed}")
        return _string_forms((known.inner, known.outer) if known else (STRINGS, STRINGS), only_strings)

    def _in_string(self, keyword: dict[str, Any], location: Location) -> Term:
        try:
            shapes = self._reader.contents.strings(keyword, location, self._scope.resource)
        except ConstraintError as error:
            if error.pointer is not None:
                raise
            if isinstance(error, LimitError):
                raise limit_at(location, str(error)) from None
            self.context.meter.take_notes()
            self._reader.drop(location, str(error))
            return _dropped(Kind.STRING)
        return between(*_string_forms(shapes, False))

    def _conditional(self, raw: Mapping[str, Any]) -> Term:
        location = (self.location, "if")
        condition, then, otherwise = (
            self.child(raw.get(keyword, True), (self.location, keyword), self._mode)
            for keyword in ("if", "then", "else")
        )
        met = Term(Op.SCHEMA, (condition, then), location)
        failed = Term(
            Op.SCHEMA, (_key_order_of(raw["if"]), Term(Op.NOT, (condition,), location), otherwise), location
        )
        return Term(Op.ANY, (met, failed), location)

    def _dependency(self, name: str, needs: Any, location: Location) -> Term:
        absent = exactly(where_kind(Kind.OBJECT, Objects({name: FALSE})))
        if type(needs) is list:
            check_names(needs, location)
            needed = exactly((Objects(dict.fromkeys(needs, TRUE), frozenset(needs), offered=tuple(needs)),))
        else:
            needed = self.child(needs, location, self._mode)
        if self.evaluating:
            present = exactly((Objects({name: TRUE}, frozenset((name,))),))
            needed = Term(Op.SCHEMA, (present, needed), location)
        return Term(Op.ANY, (absent, needed), location)
