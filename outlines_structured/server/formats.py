"""Finds the constraint in a request, in whichever client's dialect it came."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from ..constraints import Choice, Constraint, Gbnf, JsonObject, JsonSchema, Lark, Regex, StructuralTag
from ..constraints.dialect import grammar_constraint
from ..errors import ConstraintError
from .bodies import Body, ChoicesBody, ResponseFormat, StructuredOutputs
from .errors import ApiError
from .json_size import check_json_size
from .responses_body import ResponsesBody


@dataclass(frozen=True)
class Format:
    """A constraint as a request gave it. `build` may raise `ConstraintError`, just as compiling may."""

    param: str
    build: Callable[[], Constraint]
    enforce: bool = True

    def refusal(self, error: ConstraintError) -> ApiError:
        return refusal(self.param, error)


def refusal(param: str, error: ConstraintError) -> ApiError:
    return ApiError(f"{param}: {error}", param, code="invalid_grammar")


def find_format(body: Body) -> Format | None:
    """The constraint on the text of the answer. Tools may stand beside it."""
    formats = list(_formats(body))
    if len(formats) > 1:
        names = " and ".join(found.param for found in formats)
        raise ApiError(f"{names} each constrain the answer; give only one", formats[1].param)
    return replace(formats[0], enforce=formats[0].enforce and body.enforce) if formats else None


def _formats(body: Body) -> Iterator[Format]:
    if isinstance(body, ChoicesBody) and body.response_format:
        yield from _response_format(body.response_format, "response_format")
    if isinstance(body, ResponsesBody) and body.text.format:
        yield from _response_format(body.text.format, "text.format")
    if body.structured_outputs:
        yield from _structured_outputs(body.structured_outputs)
    if grammar := body.grammar:  # llama-server's clients send "" for none
        yield Format("grammar", lambda: Gbnf(grammar))
    if body.json_schema is not None:
        yield Format("json_schema", lambda: _schema(body.json_schema))


def _response_format(given: ResponseFormat, param: str) -> Iterator[Format]:
    fields = {name.rstrip("_"): value for name, value in given if value is not None}
    present = [name for name in fields if name not in ("type", "name", "enforce")]
    match given.type, present:
        case "text", []:
            pass
        case "json_object", []:
            yield Format(param, JsonObject, given.enforce)
        case "json_object" | "json_schema", ["schema"]:
            yield Format(f"{param}.schema", lambda: _schema(given.schema_), given.enforce)
        case "json_schema", ["json_schema"] | []:
            schema = given.json_schema and given.json_schema.schema_
            place = "schema" if param == "text.format" and not present else "json_schema.schema"
            yield Format(f"{param}.{place}", lambda: _schema(schema), given.enforce)
        case "gbnf" | "lark", ["grammar"]:
            kind, text = Gbnf if given.type == "gbnf" else Lark, given.grammar or ""
            yield Format(f"{param}.grammar", lambda: kind(text), given.enforce)
        case "structural_tag", ["format"] | ["structures", "triggers"]:
            tag = {name: fields[name] for name in ("type", *present)}
            yield Format(param, lambda: StructuralTag(tag), given.enforce)
        case "structural_tag", _:
            raise ApiError(f"{param} of type structural_tag needs format, or structures and triggers", param)
        case _:
            fault = f"does not take {' and '.join(present)}" if present else "needs a grammar"
            raise ApiError(f"{param} of type {given.type} {fault}", param)


def _structured_outputs(given: StructuredOutputs) -> Iterator[Format]:
    if given.json_ is not None:
        yield Format("structured_outputs.json", lambda: _schema(given.json_))
    if (pattern := given.regex) is not None:
        yield Format("structured_outputs.regex", lambda: Regex(pattern))
    if (options := given.choice) is not None:
        yield Format("structured_outputs.choice", lambda: Choice(options))
    if (grammar := given.grammar) is not None:
        yield Format("structured_outputs.grammar", lambda: grammar_constraint(grammar))
    if given.json_object:
        yield Format("structured_outputs.json_object", JsonObject)
    if given.structural_tag is not None:
        yield Format("structured_outputs.structural_tag", lambda: StructuralTag(given.structural_tag))


def _schema(schema: Any) -> JsonSchema:
    if not isinstance(schema, dict | str | bool):
        raise ConstraintError("expected a JSON Schema")
    if isinstance(schema, str):
        check_json_size(schema.encode(errors="replace"), "the schema")
    return JsonSchema(schema)
