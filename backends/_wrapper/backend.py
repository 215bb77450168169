"""From a constraint to a plain grammar that an engine enforces, or to a refusal."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any, ClassVar

from outlines_structured.constraints import DEFAULT_MAX_DIGITS, Constraint, JsonSchema
from outlines_structured.constraints.foreign import as_constraint
from outlines_structured.constraints.schema_text import load_json
from outlines_structured.constraints.schema_wrappers import unwrapped
from outlines_structured.errors import ConstraintError, LimitError
from outlines_structured.grammar import ir
from outlines_structured.grammar.export.plain import InexpressibleError, to_plain
from outlines_structured.grammar.readers.constraint import read_constraint
from outlines_structured.grammar.readers.json_schema.writing.numerals import BARE
from outlines_structured.interface import BaseBackend, CompiledGrammar, Matcher
from outlines_structured.limits import Limits
from outlines_structured.vocabulary import Vocabulary

from ..native import solver
from .alphabet import restrict_to_vocabulary

_MAX_HANDED_DEPTH = 24
"""The engines' own schema readers recurse, and take time exponential in the depth."""

_OTHER_DIGITS = {
    20: "narrowed to 20",
    None: "not enforced",
    BARE: "not enforced, even past the largest double, and numbers take no exponent",
}
"""Tried in turn where the default bound makes too many states of the numbers. 20 hold any 64-bit integer."""

_ASSERTIONS = frozenset(
    """$dynamicRef $recursiveRef additionalItems additionalProperties allOf anyOf const contains dependencies
    dependentRequired dependentSchemas else enum exclusiveMaximum exclusiveMinimum format if maxContains
    maximum maxItems maxLength maxProperties minContains minimum minItems minLength minProperties multipleOf
    not oneOf pattern patternProperties prefixItems propertyNames required then unevaluatedItems
    unevaluatedProperties uniqueItems""".split()  # noqa: SIM905
)


def read_plain(
    constraint: Constraint, vocabulary: Vocabulary, limits: Limits, *, for_regex: bool = False
) -> ir.Grammar:
    patterns = solver(limits)
    grammar = read_constraint(constraint, patterns, vocabulary, is_export=True)
    plain = to_plain(grammar, patterns, for_regex=for_regex)
    return ir.Grammar(restrict_to_vocabulary(plain.start, vocabulary), notes=plain.notes)


class WrapperGrammar(CompiledGrammar):
    compile_again: Callable[[], CompiledGrammar]
    """Pickled in its place, since an engine's own objects cannot be."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary

    def matcher(self) -> Matcher:
        return self.text_matcher(self.vocabulary)

    @abstractmethod
    def continuation_matcher(self) -> Matcher: ...

    def __reduce__(self) -> tuple[Any, ...]:
        return self.compile_again, ()


class WrapperBackend(BaseBackend):
    _name: ClassVar[str]

    def compile(self, constraint: Any) -> WrapperGrammar:
        constraint = as_constraint(constraint)
        return self._recent_grammars.get_or_build(constraint, lambda: self._compile_anew(constraint))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), limits=self.limits), (self.vocabulary,)

    def _compile_anew(self, constraint: Constraint) -> WrapperGrammar:
        try:
            compiled = self._compile_as_given(constraint)
        except (InexpressibleError, LimitError) as error:
            if other := self._compile_with_other_digits(constraint):
                compiled = other
            elif isinstance(error, LimitError):
                raise
            else:
                refusal = f"the {self._name} backend cannot enforce this constraint: {error}"
                raise ConstraintError(f"{refusal}; use the native backend") from None
        compiled.compile_again = partial(self.compile, constraint)
        return compiled

    def _compile_as_given(self, constraint: Constraint) -> WrapperGrammar:
        if isinstance(constraint, JsonSchema) and not constraint.strict:
            compiled = self._hand_over(constraint)
            if compiled is not None:
                return compiled
        return self._compile_plain(self._read(constraint))

    def _compile_with_other_digits(self, schema: Constraint) -> WrapperGrammar | None:
        """The default bound on digits must not cost a user the schema. One that they chose is kept to."""
        if not isinstance(schema, JsonSchema) or schema.max_digits != DEFAULT_MAX_DIGITS:
            return None
        for digits, how in _OTHER_DIGITS.items():
            other = copy(schema)
            vars(other)["max_digits"] = digits
            with suppress(InexpressibleError, LimitError):
                compiled = self._compile_as_given(other)
                compiled.notes = (*compiled.notes, f"max_digits: {how}, to keep the automaton small enough")
                return compiled
        return None

    def _hand_over(self, schema: JsonSchema) -> WrapperGrammar | None:
        """The schema as the engine itself reads it. None if it will not."""
        with suppress(InexpressibleError):
            self._read(schema)  # what is malformed or past a limit never reaches the engine
        document = load_json(schema.text)
        keys = list(_keys_with_depth(document))
        is_wrapped = unwrapped(document) is not document
        if is_wrapped or schema.references or any(depth > _MAX_HANDED_DEPTH for _, depth in keys):
            return None
        try:
            compiled = self._compile_unchecked(schema)
        except InexpressibleError:
            return None
        keywords = sorted(_ASSERTIONS.intersection(key for key, _ in keys))
        compiled.notes = (
            f"strict=False: the {self._name} backend handed the schema to its engine unchecked",
            *(f"{keyword}: the engine may ignore it, wholly or in part" for keyword in keywords),
        )
        return compiled

    def _read(self, constraint: Constraint) -> ir.Grammar:
        return read_plain(constraint, self.vocabulary, self.limits)

    @abstractmethod
    def _compile_plain(self, grammar: ir.Grammar) -> WrapperGrammar:
        """Raises `InexpressibleError` for what the engine cannot take."""

    @abstractmethod
    def _compile_unchecked(self, schema: JsonSchema) -> WrapperGrammar:
        """With the engine's own schema reader. Raises `InexpressibleError` if that refuses."""


def _keys_with_depth(document: Any) -> Iterator[tuple[str, int]]:
    stack = [(document, 1)]
    while stack:
        value, depth = stack.pop()
        if isinstance(value, dict):
            yield from ((key, depth) for key in value)
            stack.extend((inner, depth + 1) for inner in value.values())
        elif isinstance(value, list):
            stack.extend((inner, depth + 1) for inner in value)
