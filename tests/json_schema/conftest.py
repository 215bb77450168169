import pytest

import outlines_structured as ost

from .oracle import ecma_patterns
from .walker import Language


@pytest.fixture(scope="session")
def language(byte_vocabulary):
    """`language(schema, **options)` compiles a schema, or takes a constraint as it is."""
    backend = ost.get_backend("native", byte_vocabulary)

    def compile_schema(schema, **options):
        is_constraint = isinstance(schema, ost.JsonSchema | ost.JsonObject)
        return Language(backend.compile(schema if is_constraint else ost.JsonSchema(schema, **options)))

    return compile_schema


@pytest.fixture(autouse=True, scope="package")
def ecma_patterns_in_jsonschema():
    with ecma_patterns():
        yield
