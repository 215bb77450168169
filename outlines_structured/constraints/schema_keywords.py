"""The keywords of JSON Schema: those that restrict a value, by draft, and those that hold subschemas."""

PYDANTIC_BOUNDS = frozenset({"ge", "gt", "le", "lt"})
"""No draft has these. Pydantic writes them for bounds that follow a validator, so they count in all."""

IN_STRING = "x-outlines"
"""Our own keyword, for a constraint on the value of a string. It counts in all drafts too."""

ORDERED = "x-outlines-ordered"
"""Our own keyword too, which `propertyOrdering` becomes: all of `properties` keep their order."""

NOTES = "x-notes"
"""Holds strings for `compiled.notes`."""

DRAFT_4 = frozenset(
    """$ref additionalItems additionalProperties allOf anyOf dependencies enum exclusiveMaximum
    exclusiveMinimum format items maxItems maxLength maxProperties maximum minItems minLength minProperties
    minimum multipleOf not oneOf pattern patternProperties properties required type uniqueItems""".split()  # noqa: SIM905
).union(PYDANTIC_BOUNDS, {IN_STRING, ORDERED})
DRAFT_6 = DRAFT_4 | {"const", "contains", "propertyNames"}
DRAFT_7 = DRAFT_6 | {"if", "then", "else"}
DRAFT_2019 = (DRAFT_7 - {"dependencies"}) | {
    "$recursiveRef",
    "dependentRequired",
    "dependentSchemas",
    "maxContains",
    "minContains",
    "unevaluatedItems",
    "unevaluatedProperties",
}
DRAFT_2020 = (DRAFT_2019 - {"$recursiveRef", "additionalItems"}) | {"$dynamicRef", "prefixItems"}

KEYWORDS = DRAFT_7 | DRAFT_2019 | DRAFT_2020 | {"nullable"}
"""Every keyword that has a say in some dialect."""

ANNOTATIONS = frozenset(
    {"$comment", "$defs", "default", "definitions", "deprecated", "description", "example", "examples"}
    | {"readOnly", "title", "writeOnly"}
)
"""The common keywords that have no say in any dialect."""

SUBSCHEMA_MAPS = frozenset(
    {"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
)
"""These hold subschemas by name."""
SUBSCHEMAS = frozenset(
    {"additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "else", "if", "items", "not"}
    | {"oneOf", "prefixItems", "propertyNames", "then", "unevaluatedItems", "unevaluatedProperties"}
)
"""These hold a subschema, or an array of them."""

TYPE_SPELLINGS = {
    **{name: name for name in ("any", "array", "boolean", "integer", "null", "number", "object", "string")},
    "bool": "boolean",
    "dict": "object",
    "double": "number",
    "float": "number",
    "int": "integer",
    "list": "array",
    "none": "null",
    "nonetype": "null",
    "str": "string",
    "tuple": "array",
}
"""What people call the types, in lower case."""
