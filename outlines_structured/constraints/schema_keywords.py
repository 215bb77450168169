"""The keywords of JSON Schema that restrict a value, by draft."""

PYDANTIC_BOUNDS = frozenset({"ge", "gt", "le", "lt"})
"""No draft has these. Pydantic writes them for bounds that follow a validator, so they count in all."""

IN_STRING = "x-outlines"
"""Our own keyword, for a constraint on the value of a string. It counts in all drafts too."""

DRAFT_4 = frozenset(
    """$ref additionalItems additionalProperties allOf anyOf dependencies enum exclusiveMaximum
    exclusiveMinimum format items maxItems maxLength maxProperties maximum minItems minLength minProperties
    minimum multipleOf not oneOf pattern patternProperties properties required type uniqueItems""".split()  # noqa: SIM905
).union(PYDANTIC_BOUNDS, {IN_STRING})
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
