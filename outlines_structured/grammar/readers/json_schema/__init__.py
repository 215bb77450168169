"""Reads JSON Schema into the `ir`, in three stages that each work only on what the next one asks for.

1. `subschemas` and `assertions` turn keywords into *terms*; `references` finds what a `$ref` names, and
   `contents` reads a constraint inside a string.
2. `algebra` gives a term its normal *form*, a union of the `shapes` of JSON types with no logic left.
3. `writing` turns forms into rules and terminals, and narrows what a grammar cannot say.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from outlines_structured.constraints import JsonObject, JsonSchema
from outlines_structured.constraints.schema_text import load_schema
from outlines_structured.errors import LimitError
from outlines_structured.grammar import ir

from ..reading import Reading
from .algebra.logic import Logic
from .contents import Contents, InsideItself
from .locations import ROOT, limit_at
from .references import Resolver, Target
from .shapes import Term
from .subschemas import Subschemas
from .writing.grammar import GrammarWriter

_DEFAULT = JsonSchema({"type": "object"})
"""Any object, and the default options."""
_IN_STRING = JsonSchema({"type": "object"}, key_order="schema")
"""The options of JSON inside a string. It becomes a regex, in which every other order is exponential."""
_ESCAPED_LETTER = re.compile(r"\\u00(?:24|[4-7])")


def read_json_schema(constraint: JsonSchema | JsonObject, reading: Reading) -> ir.Grammar:
    schema = _DEFAULT if isinstance(constraint, JsonObject) else constraint
    with schema_term(schema, reading) as (logic, root):
        return GrammarWriter(logic, schema).grammar(root)


def schema_term(schema: JsonSchema, reading: Reading) -> _Terms:
    """For a `with` block, within which a writer has the logic and the term of the whole schema."""
    remote = dict(schema.references)
    resolver = Resolver(load_schema(schema.text), remote, reading.meter)
    dynamic = has_dynamic_references(schema.source_text() if remote else schema.text)
    return _Terms(schema, reading, resolver, dynamic, (Target(resolver.root.raw, ROOT, resolver.root),))


@dataclass(slots=True)
class _Terms:
    """The terms of the last of `tops`. Each is the schema of the JSON in a string of the one before."""

    options: JsonSchema
    reading: Reading
    resolver: Resolver
    dynamic: bool
    tops: tuple[Target, ...]
    _subschemas: Subschemas = field(init=False)

    def __enter__(self) -> tuple[Logic, Term]:
        reading, strict = self.reading, self.options.strict
        logic = Logic(reading.solver, reading.meter, strict, self.options.closed_objects)
        contents = Contents(logic, reading, self._inside_string, nested=len(self.tops) > 1)
        self._subschemas = Subschemas(logic, self.resolver, contents, strict=strict, dynamic=self.dynamic)
        return logic, self._subschemas.root(self.tops[-1])

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        location = self._subschemas.context.location
        self._subschemas.close()
        del self._subschemas
        # The meter and the solver know no locations.
        if isinstance(error, LimitError) and error.pointer is None:
            raise limit_at(location, str(error)) from None

    def _inside_string(self, top: Target) -> ir.Grammar:
        if any(top.raw is around.raw for around in self.tops):
            raise InsideItself
        tops = (*self.tops, top)
        with _Terms(_IN_STRING, self.reading, self.resolver, self.dynamic, tops) as (logic, root):
            return GrammarWriter(logic, _IN_STRING).grammar(root)


def has_dynamic_references(text: str) -> bool:
    """May err towards True. A keyword could also be spelled with escapes."""
    if "$" in text and ("$dynamicRef" in text or "$recursiveRef" in text):
        return True
    return "\\" in text and _ESCAPED_LETTER.search(text) is not None
