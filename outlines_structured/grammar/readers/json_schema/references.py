"""Finds what a `$ref` names. Nothing is ever fetched.

Most references are pointers into their own document and need no URI. So base URIs are worked out, and
the documents searched for `$id` and anchors, only when some reference asks for it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin

from outlines_structured.constraints.schema_keywords import SUBSCHEMA_MAPS, SUBSCHEMAS
from outlines_structured.constraints.schema_text import load_json
from outlines_structured.errors import ConstraintError
from outlines_structured.grammar.meter import NODE_COST, Meter
from outlines_structured.limits import Limits

from .dialects import ANY_DRAFT, Dialect, dialect_named
from .locations import ROOT, Location, error_at, path_to

RECURSIVE_ANCHOR = "#"
"""The name under which `"$recursiveAnchor": true` is a dynamic anchor. No real anchor has it."""

_MOST_INLINED = 2000  # subschemas


class Resource:
    """A document, or a subschema with an `$id` of its own: what a fragment is looked up in."""

    __slots__ = ("anchors", "dialect", "dynamic_anchors", "id", "location", "parent", "raw", "uri")

    def __init__(
        self, raw: Any, location: Location, dialect: Dialect, id: str, parent: Resource | None
    ) -> None:
        self.raw = raw
        self.location = location
        self.dialect = dialect
        self.id = id
        self.parent = parent
        self.uri: str | None = None
        self.anchors: dict[str, Target] = {}
        self.dynamic_anchors: dict[str, Target] = {}


class Target(NamedTuple):
    raw: Any
    location: Location
    resource: Resource


class Unresolved(Exception):
    """The reference leads nowhere; the argument says why."""


class Resolver:
    def __init__(self, raw: Any, remote: Mapping[str, str], meter: Meter) -> None:
        self._meter = meter
        self._resources: dict[int, Resource] = {}
        self._by_uri: dict[str, Resource] = {}
        self._unread = {uri.removesuffix("#"): text for uri, text in remote.items()}
        self.root = self._document(raw, "", ANY_DRAFT)

    def resolve(self, reference: str, resource: Resource) -> Target:
        address, _, fragment = reference.partition("#")
        if address:
            resource = self._resource_at(self._join(self._uri(resource), address))
        if "%" in fragment:
            fragment = unquote(fragment)
        if fragment and fragment[0] != "/":
            self.index()
            target = resource.anchors.get(fragment)
        else:
            target = self._follow(_steps(fragment), resource.raw, resource.location, resource)
        if target is not None:
            return target
        # Generators often give each subschema an id, and still write pointers from the top.
        while target is None and not address and resource.parent is not None and fragment[0] == "/":
            resource = resource.parent
            target = self._follow(_steps(fragment), resource.raw, resource.location, resource)
        if target is None:
            raise Unresolved(f"{reference!r} names nothing in the schema; correct it or add the definition")
        return target

    def pasted_definition(self, reference: str, location: Location, resource: Resource) -> Target | None:
        """What `#/$defs/...` named before its schema was pasted into another: the nearest one around."""
        if not reference.startswith(("#/$defs/", "#/definitions/")):
            return None
        while resource.parent is not None:
            resource = resource.parent
        steps = _steps(unquote(reference))
        around, found = Target(resource.raw, resource.location, resource), None
        for step in path_to(location)[1]:
            self._meter.charge(NODE_COST * len(steps))
            inside = self._follow((step,), *around)
            assert inside is not None
            around, found = inside, self._follow(steps, *inside) or found
        return found

    def enter(self, raw: Mapping[str, Any], location: Location, resource: Resource) -> Resource:
        """The resource that a subschema of `resource` belongs to."""
        if raw is resource.raw:
            return resource
        address = _own_id(raw, resource.dialect).partition("#")[0]
        if not address:
            return resource
        if id(raw) not in self._resources:
            dialect = _dialect(raw, location, resource.dialect)
            self._resources[id(raw)] = Resource(raw, location, dialect, address, resource)
        return self._resources[id(raw)]

    def index(self) -> None:
        """Fill in the anchors of every resource of the schema itself."""
        if not self._by_uri:
            self._index(self.root)

    def _document(self, raw: Any, uri: str, dialect: Dialect) -> Resource:
        location = uri or ROOT
        if not isinstance(raw, dict):
            return Resource(raw, location, dialect, uri, None)
        dialect = _dialect(raw, location, dialect)
        for keyword in dialect.id_keywords:
            if isinstance(own := raw.get(keyword), str):
                uri = self._join(uri, own.partition("#")[0])
                break
        resource = Resource(raw, location, dialect, uri, None)
        self._resources[id(raw)] = resource
        return resource

    def _resource_at(self, uri: str) -> Resource:
        self.index()
        if uri not in self._by_uri:
            # A document may hold the resource under an `$id` other than the URI that it was given by.
            for known in [uri] if uri in self._unread else list(self._unread):
                document = self._document(load_json(self._unread.pop(known)), known, self.root.dialect)
                self._by_uri.setdefault(known, document)
                self._index(document)
        if uri not in self._by_uri:
            raise Unresolved(
                f"{uri!r} is another document, and none is ever fetched; "
                f"pass it as JsonSchema(..., references={{{uri!r}: schema}})"
            )
        return self._by_uri[uri]

    def _follow(
        self, steps: Iterable[str], raw: Any, location: Location, resource: Resource
    ) -> Target | None:
        for step in steps:
            if isinstance(raw, dict) and step in raw:
                raw = raw[step]
            elif isinstance(raw, list) and step.isdecimal() and len(step) < 10 and int(step) < len(raw):
                raw = raw[int(step)]
            else:
                return None
            location = (location, step)
            if isinstance(raw, dict) and ("$id" in raw or "id" in raw):
                resource = self.enter(raw, location, resource)
        return Target(raw, location, resource)

    def _index(self, document: Resource) -> None:
        self._by_uri.setdefault(self._uri(document), document)
        stack = [Target(document.raw, document.location, document)]
        while stack:
            raw, location, parent = stack.pop()
            if not isinstance(raw, dict):
                continue
            resource = self.enter(raw, location, parent)
            if resource is not parent:
                self._by_uri.setdefault(self._uri(resource), resource)
            target = Target(raw, location, resource)
            dynamic = raw.get("$dynamicAnchor")
            for anchor in (raw.get("$anchor"), dynamic, _own_id(raw, parent.dialect).partition("#")[2]):
                if anchor and isinstance(anchor, str):
                    resource.anchors.setdefault(anchor, target)
            if isinstance(dynamic, str):
                resource.dynamic_anchors.setdefault(dynamic, target)
            if raw.get("$recursiveAnchor") is True and raw is resource.raw:
                resource.dynamic_anchors[RECURSIVE_ANCHOR] = target
            stack.extend(reversed([Target(child, at, resource) for child, at in _children(raw, location)]))

    def _uri(self, resource: Resource) -> str:
        chain = []
        known: Resource | None = resource
        while known is not None and known.uri is None:
            chain.append(known)
            known = known.parent
        uri = (known and known.uri) or ""
        for link in reversed(chain):
            link.uri = uri = self._join(uri, link.id)
        return uri

    def _join(self, base: str, address: str) -> str:
        self._meter.charge((10 * NODE_COST if base else 0) + 2 * (len(base) + len(address)))
        try:
            return urljoin(base, address) if base else address
        except ValueError:
            return address


def map_subschemas(schema: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """A copy of a schema, in which each subschema directly under it has been changed."""
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in SUBSCHEMA_MAPS and isinstance(value, dict):
            copy[keyword] = {name: change(child) for name, child in value.items()}
        elif keyword in SUBSCHEMAS:
            copy[keyword] = list(map(change, value)) if isinstance(value, list) else change(value)
    return copy


def follow_reference(schema: Any, reference: str) -> Any:
    """What a `$ref` names, seen from the top of the schema. None if it names nothing there."""
    try:
        resolver = Resolver(schema, {}, Meter(Limits()))
        return resolver.resolve(reference, resolver.root).raw
    except (Unresolved, ConstraintError):
        return None


def inline_references(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema for a reader who follows no `$ref`. It is for telling, and may allow more than the original.

    A reference to a schema around it becomes a description. Raises `ConstraintError` if it grows too large.
    """
    resolver = Resolver(schema, {}, Meter(Limits(compile_work=1 << 30)))
    left = _MOST_INLINED

    def inlined(raw: Any, resource: Resource, around: tuple[int, ...]) -> Any:
        nonlocal left
        if not isinstance(raw, dict):
            return raw
        left -= 1
        if left < 0 or len(around) > Limits.nesting:
            raise ConstraintError("the schema is too large to be written without references")
        resource, around = resolver.enter(raw, ROOT, resource), (*around, id(raw))
        own = {key: value for key, value in raw.items() if key not in ("$ref", "$defs", "definitions")}
        own = map_subschemas(own, lambda child: inlined(child, resource, around))
        if not isinstance(reference := raw.get("$ref"), str):
            return own
        try:
            target = resolver.resolve(reference, resource)
        except Unresolved as error:
            raise ConstraintError(str(error)) from None
        if id(target.raw) in around:
            name = reference.rpartition("/")[2].lstrip("#") or "value like the whole"
            return {"type": target.raw.get("type", "object"), "description": f"Another {name}."} | own
        found = inlined(target.raw, target.resource, around)
        if not isinstance(found, dict):
            return own
        return {"allOf": [found, own]} if "properties" in found and "properties" in own else found | own

    whole: dict[str, Any] = inlined(schema, resolver.root, ())
    return whole


def _steps(pointer: str) -> list[str]:
    steps = pointer.split("/")[1:]
    return [step.replace("~1", "/").replace("~0", "~") for step in steps] if "~" in pointer else steps


def _children(raw: Mapping[str, Any], location: Location) -> Iterator[tuple[Any, Location]]:
    for keyword, value in raw.items():
        if keyword in SUBSCHEMA_MAPS and isinstance(value, dict):
            yield from ((child, ((location, keyword), name)) for name, child in value.items())
        elif keyword in SUBSCHEMAS and isinstance(value, list):
            yield from ((child, ((location, keyword), index)) for index, child in enumerate(value))
        elif keyword in SUBSCHEMAS:
            yield value, (location, keyword)


def _own_id(raw: Mapping[str, Any], dialect: Dialect) -> str:
    if not (dialect.ref_hides_siblings and raw.get("$ref") is not None):
        for keyword in dialect.id_keywords:
            value = raw.get(keyword)
            if isinstance(value, str):
                return value
    return ""


def _dialect(raw: Mapping[str, Any], location: Location, inherited: Dialect) -> Dialect:
    uri = raw.get("$schema")
    dialect = dialect_named(uri) if isinstance(uri, str) else inherited
    if dialect is None:
        raise error_at(
            (location, "$schema"), f"{uri} is not supported; convert the schema to draft 4 or later"
        )
    return dialect
