"""vLLM has no registry of structured-output backends, so ours takes the place of its xgrammar backend.

The engine process makes the backend class. The front end validates a request and turns its tools into a
constraint: left alone, it would judge both by what xgrammar takes, and send the rest to a third engine.
Nothing is replaced until all that we rely on has been found.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any

from .._interface import Host
from .._schemas import mark_arguments
from ._adapter import Backend, Grammar
from ._validation import validator, without_compiling

_VLLM = Host(
    "vLLM",
    "It knows vLLM 0.32, 0.35 and 0.36; install one of those, or unset OUTLINES_STRUCTURED_VLLM",
)
_PACKAGE = "vllm.v1.structured_output"
_REQUEST_KINDS = {"JSON", "JSON_OBJECT", "REGEX", "GRAMMAR", "CHOICE", "STRUCTURAL_TAG"}


def install() -> None:
    if _VLLM.find(_PACKAGE, "XgrammarBackend") is Backend:
        return
    _check_backend()
    for owner, name, replacement in [*_validation(), *_tool_calls()]:
        setattr(owner, name, replacement)
    # Beam search imports the class from its own module.
    for module in (_PACKAGE, f"{_PACKAGE}.backend_xgrammar"):
        _VLLM.find(module).XgrammarBackend = Backend
    logging.getLogger("vllm.plugins").info(
        "Structured outputs run on the native engine of outlines-structured"
    )


def _check_backend() -> None:
    _VLLM.require_same_parameters(_VLLM.find(_PACKAGE, "XgrammarBackend"), Backend)
    for kind in _VLLM.find(f"{_PACKAGE}.backend_types", "StructuredOutputOptions"):
        if kind.name not in _REQUEST_KINDS:
            raise _VLLM.mismatch(f"it has requests of the kind {kind.name}")
    for name, ours in (("StructuredOutputBackend", Backend), ("StructuredOutputGrammar", Grammar)):
        theirs = _VLLM.find(f"{_PACKAGE}.backend_types", name)
        for method in (method for method in vars(theirs) if not method.startswith("_")):
            if not hasattr(ours, method):
                raise _VLLM.mismatch(f"it has {name}.{method}")
            _VLLM.require_same_parameters(getattr(theirs, method), getattr(ours, method))
        theirs.register(ours)


def _validation() -> list[tuple[Any, str, Any]]:
    params, server = ("vllm.sampling_params", "SamplingParams"), ("vllm.v1.engine.async_llm", "AsyncLLM")
    original = _VLLM.find(*params, "_validate_structured_outputs")
    request_key = _VLLM.find(f"{_PACKAGE}.request", "get_structured_output_key")
    validate = validator(original, request_key, _VLLM.find("vllm.exceptions", "VLLMValidationError"))
    _VLLM.require_same_parameters(original, validate)
    generate = _VLLM.find(*server, "generate")
    if list(signature(generate).parameters)[:3] != ["self", "prompt", "sampling_params"]:
        raise _VLLM.mismatch("AsyncLLM.generate does not begin with (prompt, sampling_params)")

    def leave_to_us(sampling_params: Any) -> None:
        """vLLM asks xgrammar while it parses a structural tag, and before it joins tools and a format."""

    xgrammar = f"{_PACKAGE}.backend_xgrammar"
    _VLLM.require_same_parameters(_VLLM.find(xgrammar, "validate_xgrammar_grammar"), leave_to_us)
    return [
        (_VLLM.find(xgrammar), "validate_xgrammar_grammar", leave_to_us),
        (_VLLM.find(*params), "_validate_structured_outputs", validate),
        (_VLLM.find(*server), "generate", without_compiling(generate)),
    ]


def _tool_calls() -> list[tuple[Any, str, Any]]:
    tool_parsers = "vllm.tool_parsers.abstract_tool_parser"
    write_schema = _marking(_VLLM.find(tool_parsers, "get_json_schema_from_tools"))
    return [
        (_VLLM.find(tool_parsers), "get_json_schema_from_tools", write_schema),
        (_VLLM.find("vllm.tool_parsers.utils"), "get_json_schema_from_tools", write_schema),
    ]


def _marking(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def get_json_schema_from_tools(tool_choice: Any, *arguments: Any, **options: Any) -> Any:
        schema = original(tool_choice, *arguments, **options)
        return mark_arguments(schema) if tool_choice != "required" and isinstance(schema, dict) else schema

    return get_json_schema_from_tools
