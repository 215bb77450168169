"""The validation of a request, which vLLM's front end runs.

A server validates on its event loop, and its engine is another process. There nothing is compiled: the engine
does that, once. vLLM 0.32 does not pass on why a compile failed, so only then does the front end compile too,
in a thread, to learn the message. `vllm.LLM` must raise when it is given a request, and compiles at once.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from contextvars import ContextVar
from functools import wraps
from typing import Any

from outlines_structured import ConstraintError, VocabularyError

from ._adapter import compile_request

_Outputs = AsyncGenerator[Any, None]

_put_off: ContextVar[list[Callable[[], None]] | None] = ContextVar("put_off", default=None)
"""Where validation leaves its compile while a server adds a request."""


def validator(
    original: Callable[..., None], request_key: Callable[[Any], Any], bad_request: Callable[..., Exception]
) -> Callable[..., None]:
    """In place of `SamplingParams._validate_structured_outputs`."""

    def refusal(cause: str) -> Exception:
        return bad_request(cause, parameter="structured_outputs")

    def validate(self: Any, model_config: Any, structured_outputs_config: Any, tokenizer: Any) -> None:
        request, config = self.structured_outputs, structured_outputs_config
        is_ours = request is not None and config is not None and config.backend in ("auto", "xgrammar")
        if not is_ours or tokenizer is None or model_config.is_diffusion:
            original(self, model_config, config, tokenizer)
            return
        if request.all_constraints_none() or request.json_object is False:
            raise refusal("structured_outputs names no constraint")
        try:
            kind, spec = request_key(request)
        except RecursionError:
            raise refusal("the schema nests too deeply to read; flatten it with $ref") from None

        def compile_() -> None:
            try:
                compile_request(tokenizer, model_config.get_vocab_size(), kind.name, spec, config)
            except (ConstraintError, VocabularyError) as error:
                raise refusal(str(error)) from error

        if (put_off := _put_off.get()) is None:
            compile_()
        else:
            put_off.append(compile_)
            if kind.name == "JSON":  # as text, no unchecked schema can upset the decoder of vLLM's engine
                request.json = spec
        request._backend = "xgrammar"  # noqa: SLF001

    return validate


def without_compiling(original: Callable[..., _Outputs]) -> Callable[..., _Outputs]:
    """In place of `AsyncLLM.generate`."""

    @wraps(original)
    def generate(self: Any, prompt: Any, sampling_params: Any, *arguments: Any, **options: Any) -> _Outputs:
        outputs = original(self, prompt, sampling_params, *arguments, **options)
        return outputs if sampling_params.structured_outputs is None else _explained(outputs)

    return generate


async def _explained(outputs: _Outputs) -> _Outputs:
    compiles: list[Callable[[], None]] = []
    async with aclosing(outputs):
        _put_off.set(compiles)
        try:
            output = await anext(outputs, None)
        finally:
            _put_off.set(None)
        while output is not None:
            if compiles and any(one.finish_reason == "error" for one in output.outputs):
                await asyncio.to_thread(compiles.pop())
            yield output
            output = await anext(outputs, None)
