"""Random schemas over a small world of names and numbers, so that their keywords collide."""

from hypothesis import strategies as st

NAMES = ["a", "b", "c", "ab"]
_NUMBERS = [-2, -1, 0, 1, 2, 3, 6, 0.5, 1.5, -0.25]
_TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
_PATTERNS = ["^a", "b$", "^[ab]$", "^[a-c]*$", "c", "^(?!a)", "^..$"]

_names = st.sampled_from(NAMES)
_name_lists = st.lists(_names, max_size=2, unique=True)
_counts = st.integers(0, 3)
_numbers = st.sampled_from(_NUMBERS)
scalars = st.sampled_from([None, True, False, *_NUMBERS, "", *NAMES, "abc"])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_names, inner, max_size=3),
    max_leaves=5,
)

_LEAF_KEYWORDS = {
    "type": st.sampled_from(_TYPES) | st.lists(st.sampled_from(_TYPES), min_size=1, max_size=3, unique=True),
    "enum": st.lists(scalars | values, min_size=1, max_size=4),
    "const": scalars,
    "required": _name_lists,
    "dependentRequired": st.dictionaries(_names, _name_lists, max_size=2),
    "pattern": st.sampled_from(_PATTERNS),
    "multipleOf": st.sampled_from([2, 3, 0.5, 0.75]),
    "uniqueItems": st.just(True),
    **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], _numbers),
    **{
        end + what: _counts
        for end in ("min", "max")
        for what in ("Length", "Items", "Properties", "Contains")
    },
}
_COUNTS_OF_ITEMS = ["minContains", "maxContains", "minItems", "maxItems"]
_OF_KEYS = [
    "required",
    "propertyNames",
    "minProperties",
    "maxProperties",
    "dependentRequired",
    "dependentSchemas",
]
_FAMILIES = [
    ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"],
    ["minLength", "maxLength", "pattern"],
    ["items", "prefixItems", "contains", "uniqueItems", "unevaluatedItems", *_COUNTS_OF_ITEMS],
    ["properties", "additionalProperties", "patternProperties", "unevaluatedProperties", *_OF_KEYS],
]
_FAMILY_TYPES = ["number", "string", "array", "object"]
_LOGIC = ["allOf", "anyOf", "oneOf", "not", "if"]


@st.composite
def schemas(draw, depth=3, family=None, inside=False):
    """`family` keeps the branches of a combination on one type. `inside` allows a recursive $ref."""
    roll = draw(st.integers(0, 19))
    if roll == 19 and depth < 3:
        return draw(st.booleans())
    if roll == 18 and inside:
        return {"$ref": "#"}
    if family is None:
        family = draw(st.sampled_from([3, 2, 3, 2, 1, 0] if depth > 1 else [0, 1, 2, 3]))
    child, branch = schemas(depth - 1, None, True), schemas(depth - 1, family, inside)
    offered = [*_FAMILIES[family], *_FAMILIES[family], "type", "enum", "const", *_LOGIC]
    offered = [keyword for keyword in offered if depth or keyword in _LEAF_KEYWORDS]
    schema = {"type": _FAMILY_TYPES[family]} if roll < 8 or depth == 3 else {}
    for keyword in draw(
        st.lists(st.sampled_from(offered), min_size=1, max_size=2 + (depth > 1) + (depth > 2))
    ):
        if keyword in _LEAF_KEYWORDS:
            schema[keyword] = draw(_LEAF_KEYWORDS[keyword])
        elif keyword in ("allOf", "anyOf", "oneOf", "prefixItems"):
            schema[keyword] = draw(
                st.lists(child if keyword == "prefixItems" else branch, min_size=1, max_size=3)
            )
        elif keyword in ("properties", "dependentSchemas", "patternProperties"):
            keys = st.sampled_from(_PATTERNS) if keyword == "patternProperties" else _names
            parts = branch if keyword == "dependentSchemas" else child
            schema[keyword] = draw(st.dictionaries(keys, parts, min_size=1, max_size=2))
        elif keyword == "if":
            schema |= {"if": draw(branch)} | draw(st.dictionaries(st.sampled_from(["then", "else"]), branch))
        elif keyword == "propertyNames":
            schema[keyword] = draw(schemas(depth - 1, 1))
        else:
            schema[keyword] = draw(branch if keyword == "not" else child | st.just(False))
    return schema
