"""What the readers of one constraint and of all its parts share."""

from __future__ import annotations

from abc import ABC, abstractmethod

from ...constraints import Constraint
from ...vocabulary import Vocabulary
from .. import ir
from .markers import Markers


class Reading(ABC):
    """A reader reaches the other readers only through this, so none of them imports another."""

    def __init__(self, solver: ir.Solver, vocabulary: Vocabulary | None, is_export: bool = False) -> None:
        self.is_export = is_export
        """Whether the grammar is for another engine."""
        self.solver = solver
        self.meter = solver.meter
        self.markers = Markers(vocabulary, self.meter)

    @abstractmethod
    def grammar(self, constraint: Constraint) -> ir.Grammar:
        """The constraint as a grammar of its own."""

    @abstractmethod
    def part(self, constraint: Constraint) -> tuple[ir.Node, list[str]]:
        """The constraint as a node for the body of a rule, and its notes. Each constraint is read once."""
