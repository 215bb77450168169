"""Collects the rules and terminals of a Lark grammar and of what it imports.

An imported grammar has a `Namespace` that renames its symbols: those that were asked for get the
importer's name for them, and the rest get a prefix. As in `lark`, a rule is looked up when the whole
grammar is loaded, but a terminal inside a terminal when its own file is. So `%override` reaches into
imported rules and not into imported terminals, while `%extend` reaches into both.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from outlines_structured.characters.decoding import text_of, with_plain_line_ends
from outlines_structured.errors import ConstraintError
from outlines_structured.grammar.meter import NODE_COST, Meter
from outlines_structured.limits import Limits

from .syntax import Expression, Source, Statement, is_terminal, parse

_LIBRARY = ("common", "lark", "python", "unicode")
_WITHOUT_LAZY_LOOPS = r"""
%override ESCAPED_STRING: /"([^"\\]|\\.)*"/
%override C_COMMENT: /\/\*([^*]|\*+[^*\/])*\*+\//
"""
"""The two terminals of `common` that rest on which match Python's `re` prefers."""


class Namespace:
    """The names of one file of a grammar, and what the file that imports it calls them."""

    def __init__(
        self,
        source: Source,
        importer: Namespace | None = None,
        prefix: str = "",
        aliases: dict[str, str] | None = None,
    ) -> None:
        self.source = source
        self.importer = importer
        self.prefix = prefix
        self.aliases = aliases or {}
        self.definitions: dict[str, Definition] = {}
        """By full name, as they stood when this file was loaded."""

    def full_name(self, name: str) -> str:
        if self.importer is None:
            return name
        return self.importer.full_name(self.aliases.get(name) or f"{self.prefix}.{name}")

    def undefined(self, name: Expression) -> ConstraintError:
        kind = "terminal" if is_terminal(name.text) else "rule"
        return self.source.error(name.at, f"the {kind} {name.text!r} is used but not defined")

    def terminal(self, name: Expression) -> Definition:
        """For a name inside a terminal."""
        if not is_terminal(name.text):
            raise self.source.error(name.at, "a terminal cannot contain a rule")
        definition = self.definitions.get(self.full_name(name.text))
        if definition is None:
            raise self.undefined(name)
        return definition


class Definition:
    """`bodies` holds the extensions, latest first, and then the body; nothing after `%declare`."""

    __slots__ = ("at", "bodies", "name", "options", "parameters", "scope")

    def __init__(self, name: Expression, statement: Statement, scope: Namespace) -> None:
        self.name = name.text
        self.at = name.at
        self.scope = scope
        self.parameters = statement.parameters
        self.options = statement.options
        self.bodies = [(statement.body, scope)] if statement.body else []

    def error(self, cause: str) -> ConstraintError:
        return self.scope.source.error(self.at, cause)

    def declared_error(self) -> ConstraintError:
        return self.error(
            f"%declare is supported only for _INDENT and _DEDENT in rules, with indent=True: {self.name} "
            "would need a post-lexer"
        )

    def recursion_error(self) -> ConstraintError:
        return self.error(f"the terminal {self.name} contains itself; only a rule can")


class Loader:
    def __init__(self, import_paths: tuple[str, ...], meter: Meter, *, llguidance: bool) -> None:
        self._import_paths = [Path(path) for path in import_paths]
        self._meter = meter
        self._llguidance = llguidance

    def load(self, scope: Namespace, statements: list[Statement]) -> Namespace:
        self._meter.charge(len(statements) * 2 * NODE_COST)
        for statement, aliases in _imports(statements):
            self._import(scope, statement, aliases)
        for statement in statements:
            if statement.directive in ("", "%declare"):
                for name in statement.names:
                    _define(scope, Definition(name, statement, scope))
            elif statement.directive in ("%override", "%extend"):
                _redefine(scope, Definition(statement.names[0], statement, scope), statement.directive)
        return scope

    def _import(self, scope: Namespace, statement: Statement, aliases: dict[str, str]) -> None:
        module, at = [name.text for name in statement.names], statement.names[0].at
        source, statements = self._find(scope, module, statement.is_relative, at)
        if any(outer.source.path == source.path for outer in _chain(scope)):
            raise scope.source.error(at, f"{source.path} imports itself")
        inner = self.load(Namespace(source, scope, ".".join(module), aliases), statements)
        for name in aliases:
            if inner.full_name(name) not in inner.definitions:
                raise scope.source.error(at, f"{inner.prefix} does not define {name}")
        for name, definition in inner.definitions.items():
            if scope.definitions.setdefault(name, definition) is not definition:
                raise scope.source.error(at, f"{name} is imported twice")

    def _find(
        self, scope: Namespace, module: list[str], is_relative: bool, at: int
    ) -> tuple[Source, list[Statement]]:
        folders = list(self._import_paths)
        if is_relative and Path(scope.source.path).is_absolute():
            folders.append(Path(scope.source.path).parent)
        for folder in folders:
            path = folder.joinpath(*module).with_suffix(".lark").absolute()
            try:
                source = Source(with_plain_line_ends(text_of(path.read_bytes())), str(path))
            except (FileNotFoundError, NotADirectoryError):
                continue
            except (OSError, ValueError) as error:
                raise scope.source.error(at, f"cannot read {path}: {error}") from None
            return source, parse(source, self._meter, llguidance=self._llguidance)
        name = ".".join(module)
        library = _LIBRARY[:1] if self._llguidance else _LIBRARY
        if name in library:
            return _library_module(name, self._llguidance)
        raise scope.source.error(
            at,
            f"cannot import {name}: %import reads only Lark's own library ({', '.join(library)}) "
            "and the folders given as import_paths",
        )


@cache
def _library_module(name: str, llguidance: bool) -> tuple[Source, list[Statement]]:
    """Reads the file of the `lark` package, without the time that importing the package takes."""
    package = find_spec("lark")
    if package is None or package.origin is None:
        raise ConstraintError(f"%import {name} reads a file of the lark package: pip install lark")
    text = (Path(package.origin).parent / "grammars" / f"{name}.lark").read_text(encoding="utf-8")
    source = Source(text + _WITHOUT_LAZY_LOOPS * llguidance, f"{name}.lark")
    return source, parse(source, Meter(Limits()), llguidance=llguidance)


def _chain(scope: Namespace | None) -> Iterator[Namespace]:
    while scope:
        yield scope
        scope = scope.importer


def _imports(statements: list[Statement]) -> list[tuple[Statement, dict[str, str]]]:
    """Each imported module once: its first import, and the importer's names for its own."""
    modules: dict[str, tuple[Statement, dict[str, str]]] = {}
    for statement in statements:
        if statement.directive == "%import":
            path = ".".join([name.text for name in statement.names])
            modules.setdefault(path, (statement, {}))[1].update(statement.aliases)
    return list(modules.values())


def _define(scope: Namespace, definition: Definition) -> None:
    name, parameters = definition.name, definition.parameters
    if scope.definitions.setdefault(scope.full_name(name), definition) is not definition:
        raise definition.error(f"{name} is defined twice; use %override or %extend")
    if parameters and len(set(parameters)) < len(parameters):
        raise definition.error(f"two parameters of {name} have the same name")


def _redefine(scope: Namespace, new: Definition, directive: str) -> None:
    old = scope.definitions.get(scope.full_name(new.name))
    if old is None or (directive == "%extend" and not old.bodies):
        raise new.error(f"cannot {directive} {new.name}, which is not defined before")
    if directive == "%override":
        scope.definitions[scope.full_name(new.name)] = new
    elif old.parameters == new.parameters:
        old.bodies[:0] = new.bodies
    else:
        raise new.error(f"%extend must give {new.name} the same parameters")
