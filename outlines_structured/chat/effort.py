"""Tells a chat template how hard the model is to think, in the variables and the words that it knows."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

Effort: TypeAlias = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
BUDGETS: dict[str, int | None] = {
    "none": 0,
    "minimal": 128,
    "low": 1024,
    "medium": 4096,
    "high": 16384,
    "xhigh": None,
    "max": None,
}
"""The most tokens of reasoning for each effort, from the least to the most."""

THINKING_SWITCHES = ("enable_thinking", "thinking")
_USUAL_LEVELS = ("low", "medium", "high")
_USUAL_VARIABLE = "reasoning_effort"
_VARIABLE = re.compile(r"\b(?:reasoning|thinking)_(?:effort|strength|level)\b")
_LEVEL = re.compile(rf"""["']({"|".join(BUDGETS)})["']""")


def effort_variables(
    effort: str | None, budget: int | None, source: str, takes: Callable[[dict[str, Any]], bool]
) -> dict[str, Any]:
    """`takes` says whether the template renders with some variables. One written in code has no `source`."""
    variables: dict[str, Any] = {}
    if effort is not None or budget is not None:
        variables = dict.fromkeys(THINKING_SWITCHES, budget != 0)
    if budget is not None and re.search(r"\bthinking_budget\b", source):
        variables["thinking_budget"] = budget
    if effort is None and budget != 0:
        return variables
    effort = effort or "none"
    if re.search(rf"\b{effort}_effort\b", source):  # a switch for each level
        variables[f"{effort}_effort"] = True
    names = set(_VARIABLE.findall(source)) if source else {_USUAL_VARIABLE}
    for level in _nearest_levels(effort, source) if names else ():
        if takes(with_level := variables | dict.fromkeys(names, level)):
            return with_level
    return variables


def _nearest_levels(effort: str, source: str) -> list[str]:
    """A template takes a level that it does not know for its default, which is often the highest."""
    lines = (line for line in source.splitlines() if re.search("effort|strength|level", line))
    named = {level for line in lines for level in _LEVEL.findall(line)} if source else set(BUDGETS)
    levels = named if len(named) > 1 else named.union(_USUAL_LEVELS)
    rank = list(BUDGETS).index
    wanted = (level for level in levels if level != "none" or effort == "none")
    return sorted(wanted, key=lambda level: (abs(rank(level) - rank(effort)), -rank(level)))
