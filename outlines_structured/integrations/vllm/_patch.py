"""vLLM has no registry of structured-output backends, so ours takes the place of its xgrammar backend.

Two things are replaced: the backend class, which the engine process makes, and the validation of a
request, which the front end runs. Left alone, validation would judge requests by what xgrammar takes,
and send the rest to a third engine.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from copy import copy
from importlib import import_module
from inspect import signature
from typing import Any

from outlines_structured import BackendError, ConstraintError, VocabularyError

from ._adapter import Backend, Grammar, compile_request

_PACKAGE = "vllm.v1.structured_output"
_REQUEST_KINDS = {"JSON", "JSON_OBJECT", "REGEX", "GRAMMAR", "CHOICE", "STRUCTURAL_TAG"}


def install() -> None:
    package = _find(_PACKAGE)
    original = _find(_PACKAGE, "XgrammarBackend")
    if issubclass(original, Backend):
        return
    sampling_params = _find("vllm.sampling_params", "SamplingParams")
    original_validate = _find("vllm.sampling_params", "SamplingParams", "_validate_structured_outputs")
    validate = _validator(original_validate)

    class NativeBackend(Backend):
        fallback_class = original

    _require_same_parameters(original_validate, validate)
    _require_same_parameters(original, NativeBackend)
    for kind in _find(f"{_PACKAGE}.backend_types", "StructuredOutputOptions"):
        if kind.name not in _REQUEST_KINDS:
            raise _mismatch(f"it has requests of the kind {kind.name}")
    for name, ours in (("StructuredOutputBackend", Backend), ("StructuredOutputGrammar", Grammar)):
        theirs = _find(f"{_PACKAGE}.backend_types", name)
        for method in (method for method in vars(theirs) if not method.startswith("_")):
            if not hasattr(ours, method):
                raise _mismatch(f"it has {name}.{method}")
            _require_same_parameters(getattr(theirs, method), getattr(ours, method))
        theirs.register(ours)

    # Beam search imports the class from its own module.
    package.XgrammarBackend = _find(f"{_PACKAGE}.backend_xgrammar").XgrammarBackend = NativeBackend
    sampling_params._validate_structured_outputs = validate
    logging.getLogger("vllm.plugins").info(
        "Structured outputs run on the native engine of outlines-structured"
    )


def _validator(original: Callable[..., None]) -> Callable[..., None]:
    request_key = _find(f"{_PACKAGE}.request", "get_structured_output_key")
    bad_request = _find("vllm.exceptions", "VLLMValidationError")

    def validate(self: Any, model_config: Any, structured_outputs_config: Any, tokenizer: Any) -> None:
        request, config = self.structured_outputs, structured_outputs_config
        if request is None or config is None or config.backend not in ("auto", "xgrammar"):
            original(self, model_config, config, tokenizer)
        elif request.structural_tag is not None or tokenizer is None or model_config.is_diffusion:
            config = copy(config)
            config.backend = "xgrammar"
            original(self, model_config, config, tokenizer)
        else:
            if request.all_constraints_none() or request.json_object is False:
                raise bad_request("structured_outputs names no constraint", parameter="structured_outputs")
            kind, spec = request_key(request)
            try:
                compile_request(tokenizer, model_config.get_vocab_size(), kind.name, spec, config)
            except (ConstraintError, VocabularyError) as error:
                raise bad_request(str(error), parameter="structured_outputs") from error
            request._backend = "xgrammar"

    return validate


def _find(module: str, *attributes: str) -> Any:
    try:
        found: Any = import_module(module)
        for attribute in attributes:
            found = getattr(found, attribute)
    except (ImportError, AttributeError) as error:
        raise _mismatch(f"it lacks {'.'.join([module, *attributes])}") from error
    return found


def _require_same_parameters(theirs: Any, ours: Any) -> None:
    names = list(signature(theirs).parameters)
    if names != list(signature(ours).parameters):
        raise _mismatch(f"{theirs.__qualname__} takes ({', '.join(names)})")


def _mismatch(difference: str) -> BackendError:
    version = getattr(import_module("vllm"), "__version__", "of an unknown version")
    return BackendError(
        f"outlines-structured cannot plug into vLLM {version}: {difference}. It knows the interface of "
        "vLLM 0.32 and 0.35; install one of those, or unset OUTLINES_STRUCTURED_VLLM"
    )
