"""Turns a schema in YAML 1.2 into JSON text, in which numbers keep their digits and dates stay strings."""

from __future__ import annotations

from decimal import Decimal, InvalidOperation
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.composer import Composer
from ruamel.yaml.constructor import ConstructorError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from ..constraints.schema_text import json_text
from ..errors import ConstraintError, error_in_text
from ..grammar.meter import NODE_COST, Meter, stack_as_limit
from ..limits import Limits

_TAG = "tag:yaml.org,2002:"
_PARSING_COST = 10 * NODE_COST


class _Constructor(SafeConstructor):
    def decimal(self, node: ScalarNode) -> Decimal:
        try:
            return Decimal(node.value)
        except InvalidOperation:
            raise ConstructorError(None, None, "JSON has no such number", node.start_mark) from None


_Constructor.add_constructor(f"{_TAG}float", _Constructor.decimal)
for _name in ("timestamp", "value", "merge"):
    _Constructor.add_constructor(_TAG + _name, SafeConstructor.construct_yaml_str)


def yaml_to_json(text: str) -> str:
    meter = Meter(Limits())
    meter.check_size(text)

    class MeteredComposer(Composer):
        def compose_node(self, parent: Any, index: Any) -> Any:
            meter.charge(_PARSING_COST)
            return super().compose_node(parent, index)

    yaml = YAML(typ="safe", pure=True)
    yaml.Composer, yaml.Constructor = MeteredComposer, _Constructor
    yaml.composer.warn_double_anchors = False  # the later one counts
    try:
        with stack_as_limit():
            if (root := yaml.compose(text)) is None:
                raise ConstraintError("the file is empty")
            _prepare(root, meter)
            return json_text(yaml.constructor.construct_document(root))
    except MarkedYAMLError as error:
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise error_in_text(text, getattr(error.problem_mark, "index", 0), f"not YAML: {cause}") from None
    except ConstraintError:
        raise
    except (YAMLError, ValueError, KeyError, AssertionError) as error:  # the others are for a tag or version
        raise ConstraintError(f"not YAML: {error}") from None


def _prepare(node: Any, meter: Meter) -> None:
    """Makes each key the string that was written, and charges for every copy that the aliases stand for."""
    meter.charge(NODE_COST + len(node.value))
    if isinstance(node, MappingNode):
        for at, (key, item) in enumerate(node.value):
            if not isinstance(key, ScalarNode):
                raise ConstructorError(None, None, "a key must be a string", key.start_mark)
            if key.tag != f"{_TAG}merge":
                node.value[at] = ScalarNode(f"{_TAG}str", key.value, key.start_mark, key.end_mark), item
            meter.charge(len(key.value))
            _prepare(item, meter)
    elif isinstance(node, SequenceNode):
        for item in node.value:
            _prepare(item, meter)
    elif "_" in node.value or "0b" in node.value:  # the library still takes these numbers of version 1.1
        node.tag = f"{_TAG}str" if node.tag.endswith((":int", ":float")) else node.tag
