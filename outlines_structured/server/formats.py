"""Finds the constraint in a request, in whichever client's dialect it came."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ..constraints import Choice, Constraint, Gbnf, JsonObject, JsonSchema, Lark, Regex
from ..constraints.dialect import grammar_constraint
from ..errors import ConstraintError
from .bodies import Body, ChatBody, ResponseFormat, StructuredOutputs
from .errors import ApiError
from .tools import call_schema, callable_tools


@dataclass(frozen=True)
class Format:
    """A constraint as a request gave it. `build` may raise `ConstraintError`, just as compiling may."""

    param: str
    build: Callable[[], Constraint]
    enforce: bool = True

    def refusal(self, error: ConstraintError) -> ApiError:
        return ApiError(f"{self.param}: {error}", self.param, code="invalid_grammar")


def find_format(body: Body) -> Format | None:
    formats = list(_formats(body))
    if len(formats) > 1:
        names = " and ".join(found.param for found in formats)
        raise ApiError(f"{names} each constrain the answer; give only one", formats[1].param)
    return formats[0] if formats else None


def _formats(body: Body) -> Iterator[Format]:
    if body.response_format:
        yield from _response_format(body.response_format)
    if body.structured_outputs:
        yield from _structured_outputs(body.structured_outputs)
    if grammar := body.grammar:  # llama-server's clients send "" for none
        yield Format("grammar", lambda: Gbnf(grammar))
    if body.json_schema is not None:
        yield Format("json_schema", lambda: _schema(body.json_schema))
    if isinstance(body, ChatBody) and (tools := callable_tools(body)):
        yield Format("tools", lambda: call_schema(tools))


def _response_format(given: ResponseFormat) -> Iterator[Format]:
    fields = {"json_schema": given.json_schema, "schema": given.schema_, "grammar": given.grammar}
    present = [name for name, value in fields.items() if value is not None]
    match given.type, present:
        case "text", []:
            pass
        case "json_object", []:
            yield Format("response_format", JsonObject, given.enforce)
        case "json_object" | "json_schema", ["schema"]:
            yield Format("response_format.schema", lambda: _schema(given.schema_), given.enforce)
        case "json_schema", ["json_schema"] | []:
            schema = given.json_schema and given.json_schema.schema_
            yield Format("response_format.json_schema.schema", lambda: _schema(schema), given.enforce)
        case "gbnf" | "lark", ["grammar"]:
            kind, text = Gbnf if given.type == "gbnf" else Lark, given.grammar or ""
            yield Format("response_format.grammar", lambda: kind(text), given.enforce)
        case _:
            fault = f"does not take {' and '.join(present)}" if present else "needs a grammar"
            raise ApiError(f"response_format of type {given.type} {fault}", "response_format")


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


def _schema(schema: Any) -> JsonSchema:
    if not isinstance(schema, dict | str | bool):
        raise ConstraintError("expected a JSON Schema")
    return JsonSchema(schema)
