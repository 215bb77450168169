"""Reads structural tags. `fields` checks their JSON, and `formats` gives each format its node."""

from __future__ import annotations

from outlines_structured.constraints import StructuralTag
from outlines_structured.constraints.schema_text import load_json
from outlines_structured.grammar import ir

from ..reading import Reading
from .fields import Field
from .nodes import FormatReader


def read_structural_tag(constraint: StructuralTag, reading: Reading) -> ir.Grammar:
    reader = FormatReader(reading, verbatim=constraint.verbatim)
    body = reader.whole(Field(load_json(constraint.text)))
    return ir.Grammar(ir.Rule("root", ir.Seq([body]), ir.Scope.NONE), notes=reader.notes)
