"""Collects the rules and terminals of a Lark grammar and of what it imports.

`lark` has a loader for this, but it opens files that the caller never offered, forgets where a name
was written, and takes quadratic time over terminals. This one gives the same definitions.

An imported grammar has a `Scope` that renames its symbols: those that were asked for get the
importer's name for them, and the rest get a prefix. As in `lark`, a rule is looked up when the whole
grammar is loaded, but a terminal inside a terminal when its own file is. So `%override` reaches into
imported rules and not into imported terminals, while `%extend` reaches into both.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path

from lark import Token, Tree

from outlines_structured.grammar.meter import NODE_COST, Meter
from outlines_structured.limits import Limits

from .syntax import Source, Syntax, parse_statements

_LIBRARY = ("common", "lark", "python", "unicode")


@dataclass(eq=False)
class Scope:
    source: Source
    importer: Scope | None = None
    prefix: str = ""
    aliases: dict[str, str] = field(default_factory=dict)
    definitions: dict[str, Definition] = field(default_factory=dict)
    """By full name, as they stood when this file was loaded."""

    def full_name(self, name: str) -> str:
        if self.importer is None:
            return str(name)
        return self.importer.full_name(self.aliases.get(name) or f"{self.prefix}.{name}")


@dataclass(eq=False)
class Definition:
    """`bodies` holds the extensions, latest first, and then the body; nothing after `%declare`."""

    name: Token
    scope: Scope
    parameters: list[str]
    bodies: list[tuple[Syntax, Scope]]

    @property
    def is_terminal(self) -> bool:
        return self.name.type != "RULE"


class Loader:
    def __init__(self, import_paths: tuple[str, ...], meter: Meter) -> None:
        self.ignored: list[Syntax] = []
        """The bodies of the outermost `%ignore`s; those of imported grammars do not count."""
        self._import_paths = [Path(path) for path in import_paths]
        self._meter = meter

    def load(self, text: str) -> Scope:
        scope = Scope(Source(text))
        statements = parse_statements(scope.source, self._meter)
        self._collect(scope, statements)
        self.ignored = [statement.children[0] for statement in statements if statement.data == "ignore"]
        return scope

    def _collect(self, scope: Scope, statements: list[Syntax]) -> None:
        self._meter.charge(len(statements) * 2 * NODE_COST)
        for module, is_relative, aliases in _imports(scope.source, statements):
            self._import(scope, module, is_relative, aliases)
        for statement in statements:
            if statement.data in ("rule", "term"):
                _define(scope, _definition(scope, statement))
            elif statement.data in ("override", "extend"):
                _redefine(scope, _definition(scope, statement.children[0]), statement.data)
            elif statement.data == "declare":
                for symbol in statement.children:
                    _define(scope, Definition(symbol.children[0], scope, [], []))

    def _import(self, scope: Scope, module: list[Token], is_relative: bool, aliases: dict[str, str]) -> None:
        source, statements = self._find(scope, module, is_relative)
        if any(outer.source.path == source.path for outer in _chain(scope)):
            raise scope.source.error(module[0], f"{source.path} imports itself")
        inner = Scope(source, scope, ".".join(module), aliases)
        self._collect(inner, statements)
        for name in aliases:
            if inner.full_name(name) not in inner.definitions:
                raise scope.source.error(module[0], f"{inner.prefix} does not define {name}")
        for name, definition in inner.definitions.items():
            if scope.definitions.setdefault(name, definition) is not definition:
                raise scope.source.error(module[0], f"{name} is imported twice")

    def _find(self, scope: Scope, module: list[Token], is_relative: bool) -> tuple[Source, list[Syntax]]:
        folders = list(self._import_paths)
        if is_relative and Path(scope.source.path).is_absolute():
            folders.append(Path(scope.source.path).parent)
        for folder in folders:
            path = folder.joinpath(*module).with_suffix(".lark").absolute()
            try:
                source = Source(path.read_text(encoding="utf-8"), str(path))
            except (FileNotFoundError, NotADirectoryError):
                continue
            except (OSError, UnicodeDecodeError) as error:
                raise scope.source.error(module[0], f"cannot read {path}: {error}") from None
            return source, parse_statements(source, self._meter)
        name = ".".join(module)
        if name in _LIBRARY:
            return _library_module(name)
        raise scope.source.error(
            module[0],
            f"cannot import {name}: %import reads only Lark's own library ({', '.join(_LIBRARY)}) "
            "and the folders given as import_paths",
        )


@cache
def _library_module(name: str) -> tuple[Source, list[Syntax]]:
    source = Source((files("lark") / "grammars" / f"{name}.lark").read_text(encoding="utf-8"), f"{name}.lark")
    return source, parse_statements(source, Meter(Limits()))


def _chain(scope: Scope | None) -> Iterator[Scope]:
    while scope:
        yield scope
        scope = scope.importer


def _imports(source: Source, statements: list[Syntax]) -> list[tuple[list[Token], bool, dict[str, str]]]:
    """Each imported module once: its path, whether that is relative, and the importer's names for its own."""
    modules: dict[str, tuple[list[Token], bool, dict[str, str]]] = {}
    for statement in statements:
        if statement.data != "import":
            continue
        path, *chosen = statement.children
        if chosen and isinstance(chosen[0], Tree):
            module, aliases = path.children, {str(name): str(name) for name in chosen[0].children}
        else:
            *module, name = path.children
            aliases = {str(name): str(chosen[0] if chosen else name)}
            if not module:
                raise source.error(name, f"say what to import from {name}, as in: %import {name}.NAME")
        modules.setdefault(".".join(module), (module, path.data == "import_rel", {}))[2].update(aliases)
    return list(modules.values())


def _definition(scope: Scope, statement: Syntax) -> Definition:
    """Priorities and modifiers only choose and shape the parse tree, so they are dropped."""
    parts = statement.children
    if statement.data == "term":
        return Definition(parts[0], scope, [], [(parts[-1], scope)])
    return Definition(parts[1], scope, list(map(str, parts[2].children)), [(parts[-1], scope)])


def _define(scope: Scope, definition: Definition) -> None:
    name = definition.name
    if scope.definitions.setdefault(scope.full_name(name), definition) is not definition:
        raise scope.source.error(name, f"{name} is defined twice; use %override or %extend")
    if len(set(definition.parameters)) < len(definition.parameters):
        raise scope.source.error(name, f"two parameters of {name} have the same name")


def _redefine(scope: Scope, new: Definition, how: str) -> None:
    old = scope.definitions.get(scope.full_name(new.name))
    if old is None or (how == "extend" and not old.bodies):
        raise scope.source.error(new.name, f"cannot %{how} {new.name}, which is not defined before")
    if how == "override":
        scope.definitions[scope.full_name(new.name)] = new
    elif old.parameters == new.parameters:
        old.bodies[:0] = new.bodies
    else:
        raise scope.source.error(new.name, f"%extend must give {new.name} the same parameters")
