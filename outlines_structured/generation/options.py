"""The options of one generation, and their checks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, TypedDict

from ..chat.effort import Effort
from ..chat.options import PromptOptions, is_text
from ..errors import RequestError

_MOST_BEAMS = 64
_MOST_RETRIES = 100
_MOST_LOGPROBS = 1000


class UnknownOptionError(RequestError, TypeError):
    """No option has this name. It is a `TypeError` too, as for any unknown keyword argument."""


class Keywords(TypedDict, total=False):
    """`Options`, as the keyword arguments of `generate` and `stream`."""

    max_tokens: int | None
    max_new_tokens: int | None
    do_sample: bool
    temperature: float | None
    top_p: float | None
    top_k: int | None
    seed: int | None
    stop: str | Sequence[str]
    drafts: bool
    enforce: bool
    repair: bool
    retries: int
    close_by_limit: bool
    start_after: str | None
    max_reasoning_tokens: int | None
    chat: bool
    min_p: float | None
    logit_bias: Mapping[Any, float] | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    generation_config: bool
    beams: int
    logprobs: int | None
    confidence: bool
    show_constraint: bool
    system: str | None
    chat_template_kwargs: Mapping[str, Any] | None
    continue_final_message: bool
    reasoning_effort: Effort | None
    tool_format: str | None


@dataclass(frozen=True, kw_only=True)
class Options(PromptOptions):
    """See docs/generation.md for the meaning of each."""

    max_tokens: int | None = 1024
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    stop: str | Sequence[str] = ()
    drafts: bool = True
    enforce: bool = True
    repair: bool = True
    retries: int = 3
    close_by_limit: bool = False
    min_p: float | None = None
    logit_bias: Mapping[Any, float] | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    generation_config: bool = False
    beams: int = 1
    logprobs: int | None = None
    confidence: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("max_tokens", Integral, 1, math.inf, "a positive integer")
        self._check_number("temperature", Real, 0, 1e6, "a number from 0 up")
        self._check_number("top_p", Real, 0, 1, "a number from 0 to 1")
        self._check_number("top_k", Integral, 0, math.inf, "an integer from 0 up")
        self._check_number("seed", Integral, -math.inf, math.inf, "an integer")
        if not isinstance(self.stop, Sequence) or not all(map(is_text, self.stop_texts)):
            raise RequestError("stop must be a non-empty string or a list of them", "stop")
        self._check_number("min_p", Real, 0, 1, "a number from 0 to 1")
        self._check_number("repetition_penalty", Real, 1e-6, 1e6, "a number above 0")
        self._check_number("presence_penalty", Real, -1e6, 1e6, "a number")
        self._check_number("frequency_penalty", Real, -1e6, 1e6, "a number")
        if isinstance(self.logprobs, bool):
            vars(self)["logprobs"] = 0 if self.logprobs else None
        self._check_number("logprobs", Integral, 0, _MOST_LOGPROBS, f"an integer from 0 to {_MOST_LOGPROBS}")
        if self.beams is None:
            vars(self)["beams"] = 1
        self._check_number("beams", Integral, 1, _MOST_BEAMS, f"an integer from 1 to {_MOST_BEAMS}")
        if self.beams > 1 and self.sampling_temperature:
            raise RequestError(
                "beams looks for the likeliest text and draws none; "
                "leave out temperature, top_p, top_k, min_p and seed",
                "beams",
            )
        if type(self.retries) is not int or not 0 <= self.retries <= _MOST_RETRIES:
            raise RequestError(
                f"retries must be an integer from 0 to {_MOST_RETRIES}, not {self.retries!r}", "retries"
            )
        self._check_biases()

    @property
    def biases(self) -> dict[int, float]:
        """`logit_bias`, whose ids may be written as JSON has to write them."""
        return {int(token): float(bias) for token, bias in (self.logit_bias or {}).items()}

    def with_settings(self, settings: Mapping[str, Any]) -> Options:
        """Fills what is not set from a model's generation_config."""
        taken: dict[str, Any] = {"repetition_penalty": settings.get("repetition_penalty")}
        if settings.get("do_sample") or self.sampling_temperature:
            taken |= {name: settings.get(name) for name in ("temperature", "top_p", "top_k", "min_p")}
            taken["temperature"] = 1.0 if taken["temperature"] is None else taken["temperature"]
        elif self.temperature is None:
            taken["temperature"] = 0.0
        return replace(self, **{name: it for name, it in taken.items() if getattr(self, name) is None})

    @property
    def stop_texts(self) -> tuple[str, ...]:
        return (self.stop,) if isinstance(self.stop, str) else tuple(self.stop)

    @property
    def sampling_temperature(self) -> float:
        """0 means greedy. That is the default, unless an option is given that only sampling has use for."""
        if self.temperature is None:
            return (
                0.0 if self.top_p == 0 or {self.top_p, self.top_k, self.min_p, self.seed} == {None} else 1.0
            )
        # Dividing by less than this overflows, and the choice is as good as greedy anyway.
        return float(self.temperature) if self.temperature >= 1e-5 and self.top_p != 0 else 0.0

    def _check_biases(self) -> None:
        if not isinstance(self.logit_bias, Mapping | None):
            raise RequestError("logit_bias must map token ids to numbers", "logit_bias")
        for token, bias in (self.logit_bias or {}).items():
            if not (isinstance(token, str | Integral) and str(token).isdecimal() and len(str(token)) < 10):
                raise RequestError(f"logit_bias takes token ids, not {token!r:.60}", "logit_bias")
            if not (isinstance(bias, Real) and (-1e30 < float(bias) < 1e30 or bias == -math.inf)):
                raise RequestError(
                    f"the logit_bias of {token} must be a number, not {bias!r:.60}", "logit_bias"
                )

    def _check_number(self, name: str, kind: type, low: float, high: float, wanted: str) -> None:
        value = getattr(self, name)
        is_kind = isinstance(value, kind) and not isinstance(value, bool)
        if value is not None and not (is_kind and low <= value <= high):
            raise RequestError(f"{name} must be {wanted}, not {value!r}", name)


OPTION_NAMES = tuple(field.name for field in fields(Options))
PROMPT_OPTIONS = (
    "system",
    "chat",
    "chat_template_kwargs",
    "show_constraint",
    "continue_final_message",
    "tool_format",
)
"""Those that `classify` takes."""


def read_options(keywords: Mapping[str, Any], *others: str) -> Options:
    """`others` are the names that the caller takes itself, one of which may have been meant."""
    keywords = dict(keywords)
    if "max_new_tokens" in keywords:
        limit = keywords.pop("max_new_tokens")
        if keywords.setdefault("max_tokens", limit) != limit:
            raise RequestError("max_new_tokens is another name for max_tokens; give only one", "max_tokens")
    do_sample = keywords.pop("do_sample", None)
    if not isinstance(do_sample, bool | None):
        raise RequestError(f"do_sample must be True or False, not {do_sample!r}", "do_sample")
    if do_sample is False or (do_sample and keywords.get("temperature") is None):
        keywords["temperature"] = float(do_sample)
    for name in keywords:
        if name not in OPTION_NAMES:
            known = [*OPTION_NAMES, "max_new_tokens", "do_sample", *others]
            lower = name.lower()
            alike = [it for it in known if it.startswith(lower) or it in lower.split("_")]
            nearest = get_close_matches(lower, known, 1, cutoff=0.8) or alike
            hint = f" did you mean {nearest[0]!r}? The" if nearest else " the"
            raise UnknownOptionError(
                f"unknown option {name!r};{hint} known ones are {', '.join(known)}", name
            )
    return Options(**keywords)
