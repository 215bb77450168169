"""Reads Lark grammars: `syntax` parses, `definitions` links, and `rules` builds the `ir`.

The symbols of the rules come from `terminals` in the dialect of the `lark` package, and from `llguidance` in
the other. That dialect and `indentation` are imported only for the grammars that need them.
"""

from __future__ import annotations

from outlines_structured.constraints import Lark
from outlines_structured.errors import ConstraintError, LimitError
from outlines_structured.grammar import ir
from outlines_structured.grammar.meter import Meter

from ..reading import Reading
from .definitions import Loader, Namespace
from .rules import RuleBuilder
from .syntax import UNSUPPORTED, Source, Statement, parse
from .terminals import Terminals


def read_lark(constraint: Lark, reading: Reading) -> ir.Grammar:
    meter, source = reading.meter, Source(constraint.text)
    statements, is_llguidance = _parse(source, "lark" if constraint.indent else constraint.dialect, meter)
    if is_llguidance:
        from .llguidance import read_llguidance

        return read_llguidance(constraint, source, statements, reading)
    scope = Loader(constraint.import_paths, meter, llguidance=False).load(Namespace(source), statements)
    declared = {name: ir.Terminal(ir.EMPTY, name=name) for name in ("_INDENT", "_DEDENT") * constraint.indent}
    terminals = Terminals(constraint.lexer == "greedy", declared, meter)
    start, stuck = RuleBuilder(scope, terminals, meter).build(constraint.start, checks_unused=True)
    # What an imported grammar ignores does not count.
    ignored = [terminals.ignored(s.body, scope) for s in statements if s.body and s.directive == "%ignore"]
    grammar = ir.Grammar(start, list(dict.fromkeys(ignored)), terminals.notes + stuck)
    if not constraint.indent:
        return grammar
    from .indentation import with_indentation

    return with_indentation(grammar, scope, terminals, declared, reading)


def _parse(source: Source, dialect: str | None, meter: Meter) -> tuple[list[Statement], bool]:
    """Also tells whether the dialect is llguidance's. If neither fits, the one that got further is meant."""
    if dialect:
        return parse(source, meter, llguidance=dialect == "llguidance"), dialect == "llguidance"
    errors = []
    for llguidance in (False, True):
        try:
            return parse(source, meter, llguidance=llguidance), llguidance
        except LimitError:
            raise
        except ConstraintError as error:
            errors.append(error)
    raise max(errors, key=lambda error: (error.line, error.column, error.cause in UNSUPPORTED.values()))
