"""Reads JSON Schema into the `ir`, in three stages that each work only on what the next one asks for.

1. `subschemas` and `assertions` turn keywords into *terms*; `references` finds what a `$ref` names.
2. `algebra` gives a term its normal *form*, a union of the `shapes` of JSON types with no logic left.
3. `writing` turns forms into rules and terminals, and narrows what a grammar cannot say.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from outlines_structured.constraints import JsonObject, JsonSchema
from outlines_structured.constraints.schema_text import load_schema
from outlines_structured.errors import LimitError
from outlines_structured.grammar import ir
from outlines_structured.grammar.meter import stack_as_limit

from ..reading import Reading
from .algebra.logic import Logic
from .locations import limit_at
from .references import Resolver
from .subschemas import Subschemas
from .writing.writer import Writer

_ANY_OBJECT = JsonSchema({"type": "object"})
_ESCAPED_LETTER = re.compile(r"\\u00(?:24|[4-7])")


def read_json_schema(constraint: JsonSchema | JsonObject, reading: Reading) -> ir.Grammar:
    solver, meter = reading.solver, reading.meter
    schema = _ANY_OBJECT if isinstance(constraint, JsonObject) else constraint
    remote = dict(schema.references)
    texts = [schema.text, *remote.values()]
    logic = Logic(solver, meter, schema.strict, schema._closed)
    with stack_as_limit():
        resolver = Resolver(load_schema(schema.text), remote, meter)
        reader = Subschemas(logic, resolver, strict=schema.strict, dynamic=_has_dynamic_references(texts))
        ordered = schema.key_order == "schema"
        writer = Writer(logic, ordered=ordered, whitespace=schema.whitespace, max_digits=schema.max_digits)
        try:
            return writer.grammar(reader.root())
        except LimitError as error:
            if error.pointer is None:  # the meter and the solver know no locations
                raise limit_at(logic.location, str(error)) from None
            raise
        finally:
            reader.close()


def _has_dynamic_references(texts: Iterable[str]) -> bool:
    """May err towards True. A keyword could also be spelled with escapes."""
    return any(
        "$dynamicRef" in text or "$recursiveRef" in text or _ESCAPED_LETTER.search(text) for text in texts
    )
