"""Turns a schema in YAML into JSON text.

PyYAML parses; the values are made here, by the rules of YAML 1.2. Under PyYAML's own (1.1) rules the
enum member `no` would become false, `2024-01-01` a date, `010` eight and `1e3` a string.
"""

from __future__ import annotations

import json
import re
from decimal import Decimal, InvalidOperation

import yaml

from ..errors import ConstraintError, error_in_text
from ..grammar.meter import NODE_COST, Meter, stack_as_limit
from ..limits import Limits

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), "null"),
    **dict.fromkeys(("true", "True", "TRUE"), "true"),
    **dict.fromkeys(("false", "False", "FALSE"), "false"),
}
_DECIMAL = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_OTHER_BASE = re.compile(r"0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100}")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF|nan|NaN|NAN)")
_PLAIN = "plain"
_PARSING_COST = 5 * NODE_COST


class _Loader(yaml.BaseLoader):
    """Marks the scalars that have neither quotes nor a tag, and leaves their meaning open."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._meter = Meter(Limits())

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self._meter.charge(_PARSING_COST)
        return super().compose_node(parent, index)


_Loader.add_implicit_resolver(_PLAIN, re.compile(""), None)


def yaml_to_json(text: str) -> str:
    meter = Meter(Limits())
    meter.check_size(text)
    with stack_as_limit():
        try:
            root = yaml.compose(text, _Loader)
        except yaml.MarkedYAMLError as error:
            offset = error.problem_mark.index if error.problem_mark else 0
            cause = ", ".join(filter(None, (error.context, error.problem)))
            raise error_in_text(text, offset, f"not YAML: {cause}") from None
        except yaml.YAMLError as error:
            raise ConstraintError(f"not YAML: {error}") from None
        if root is None:
            raise ConstraintError("the file is empty")
        return _Writer(text, meter).value(root)


class _Writer:
    def __init__(self, text: str, meter: Meter) -> None:
        self._text = text
        self._meter = meter

    def value(self, node: yaml.Node) -> str:
        self._meter.charge()  # aliases can multiply a document
        if isinstance(node, yaml.SequenceNode):
            return f"[{', '.join(map(self.value, node.value))}]"
        if isinstance(node, yaml.MappingNode):
            members = [
                f"{self._string(key)}: {self.value(item)}" for key, item in self._members(node).items()
            ]
            return f"{{{', '.join(members)}}}"
        return self._scalar(node)

    def _string(self, text: str) -> str:
        self._meter.charge(len(text))
        return json.dumps(text)

    def _scalar(self, node: yaml.Node) -> str:
        text: str = node.value
        if node.tag == _PLAIN or node.tag.endswith((":int", ":float", ":bool", ":null")):
            self._meter.charge(len(text))
            if text in _WORDS:
                return _WORDS[text]
            if _OTHER_BASE.fullmatch(text):
                return str(int(text, 0))
            if _NOT_FINITE.fullmatch(text):
                raise self._error(node, "JSON has no such number")
            if _DECIMAL.fullmatch(text):
                try:
                    return str(Decimal(text))
                except InvalidOperation:
                    raise self._error(node, "the exponent is too large") from None
        elif not node.tag.endswith(":str"):
            raise self._error(node, f"JSON has no value of the type {node.tag}")
        return self._string(text)

    def _members(self, node: yaml.Node) -> dict[str, yaml.Node]:
        if not isinstance(node, yaml.MappingNode):
            raise self._error(node, "only a mapping can be merged")
        members: dict[str, yaml.Node] = {}
        written: set[str] = set()
        for key, item in node.value:
            self._meter.charge()
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be a string")
            if key.tag == _PLAIN and key.value == "<<":
                for source in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                    for name, merged in self._members(source).items():
                        members.setdefault(name, merged)
            elif key.value in written:
                raise self._error(key, f"the key {key.value!r} comes twice")
            else:
                written.add(key.value)
                members[key.value] = item
        return members

    def _error(self, node: yaml.Node, cause: str) -> ConstraintError:
        return error_in_text(self._text, node.start_mark.index, cause)
