"""The limits that keep a hostile constraint from exhausting time or memory."""

from __future__ import annotations

from dataclasses import dataclass, fields

# The budget of `precompute`, unless its caller gives another.
PRECOMPUTE_SECONDS = 5.0
PRECOMPUTE_BYTES = 128 << 20


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Pass as `get_backend(..., limits=)`. Past a limit comes a `LimitError` or a `MatcherError`."""

    source_bytes: int = 8 << 20
    """The size of a schema, regex or grammar. Reading it takes time and memory in proportion."""

    nesting: int = 200
    """How deep brackets, groups and subschemas nest in a constraint. Generated text may nest deeper."""

    compile_work: int = 20_000_000
    """Elementary steps, of 50 to 200 ns, for one compile. Intersection and negation can be exponential."""

    step_work: int = 20_000_000
    """Elementary steps for one mask or token. The first ones of a grammar build much, and so take most."""

    mean_step_work: int = 300_000
    """The same, on average over a text. An ambiguous grammar gets slower as the text grows."""

    cache_bytes: int = 256 << 20
    """What a backend keeps of compiled grammars, their states and their masks. 0 turns the caches off."""

    text_bytes: int = 512 << 20
    """The tables that one text cannot go on without, such as the keys that an open object has used."""

    cache_dir_bytes: int = 1 << 30
    """The files in a `cache_dir`. Those that were used longest ago are deleted."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not isinstance(value, int) or not 0 <= value < 1 << 62:
                raise ValueError(f"Limits.{field.name} must be a non-negative integer, not {value!r}")
