"""Opt-in: SGLang's own grammar manager and masks, on the CPU. docs/hosts/sglang.md has the set-up.

No model runs. The scheduler and the requests are stand-ins, since SGLang's need its GPU packages.
"""

import json
import sys
import time
from contextlib import ExitStack
from importlib.util import find_spec
from unittest.mock import MagicMock

import jsonschema
import pytest
import torch

import outlines_structured as ost

from ..conftest import SMOLLM, load_tokenizer
from ..helpers import tokens_in
from .helpers import BROKEN, TOOLS, WEATHER

pytestmark = pytest.mark.skipif(find_spec("sglang") is None, reason="SGLang is not installed")

NAME = "outlines-structured"


@pytest.fixture(scope="module")
def tokenizer():
    tokenizer = load_tokenizer(SMOLLM)
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>"])
    return tokenizer


@pytest.fixture(scope="module", autouse=True)
def plugins(tokenizer):
    with pytest.MonkeyPatch.context() as patch:
        if find_spec("torchvision") is None:  # SGLang imports it for images alone
            for name in ("", ".io", ".transforms", ".transforms.functional"):
                patch.setitem(sys.modules, f"torchvision{name}", MagicMock(__spec__=MagicMock()))
        from sglang.srt.plugins import load_plugins

        load_plugins()
        yield


class Request:
    rid, origin_input_ids, owner_list, grammar, grammar_wait_ct, error = "r", (), None, None, 0, None

    def __init__(self, require_reasoning=False, **constraint):
        from sglang.srt.sampling.sampling_params import SamplingParams

        self.require_reasoning, self.sampling_params = require_reasoning, SamplingParams(**constraint)

    def set_finish_with_abort(self, message):
        self.error = message

    def finished(self):
        return self.error is not None


@pytest.fixture
def start(tokenizer):
    """Starts a manager with some server arguments, and returns a function that admits a request."""
    from sglang.srt.constrained.grammar_manager import GrammarManager
    from sglang.srt.runtime_context import get_context, get_parallel

    def start(**arguments):
        stack.enter_context(get_context().override_server_args(**{"grammar_backend": NAME, **arguments}))
        stack.enter_context(get_parallel().override(pp_rank=0))
        scheduler = MagicMock(tokenizer=tokenizer, dp_tp_group=MagicMock(world_size=1))
        scheduler.model_config = MagicMock(
            vocab_size=len(tokenizer), hf_eos_token_id={tokenizer.eos_token_id}, think_end_ids=None
        )
        manager = GrammarManager(scheduler)

        def admit(**options):
            request, deadline = Request(**options), time.monotonic() + 60
            if manager.process_req_with_grammar(request):
                while request not in manager.get_ready_grammar_requests():
                    assert time.monotonic() < deadline
                manager.grammar_queue._leave([request])
            return request

        return admit

    with ExitStack() as stack:
        yield start


def masked(requests, logits):
    from sglang.srt.sampling.grammar_mask import build_grammar_mask

    grammars = [request.grammar for request in requests]
    build_grammar_mask(grammars, vocab_size=logits.shape[1], device="cpu").apply(logits)
    return logits


def takes(tokenizer, request, text):
    """Through SGLang's masks, token by token."""
    assert request.error is None
    for token in [*tokenizer.encode(text), tokenizer.eos_token_id]:
        if masked([request], torch.zeros(1, len(tokenizer)))[0, token] < 0:
            return False
        request.grammar.accept_token(token)
    return True


def test_installing_only_adds_a_choice(start):
    from sglang.srt.arg_groups.choices import GRAMMAR_BACKEND_CHOICES

    assert NAME in GRAMMAR_BACKEND_CHOICES
    assert type(start(grammar_backend="xgrammar")(regex="a").grammar).__module__.startswith("sglang.")


def test_another_interface_is_a_clear_error(start, monkeypatch):
    from sglang.srt.constrained.base_grammar_backend import BaseGrammarObject

    monkeypatch.setattr(BaseGrammarObject, "rollback", lambda self, request_id, k: None)
    with pytest.raises(ost.BackendError, match=r"cannot plug into SGLang \d.*request_id, k"):
        start()


def test_a_whitespace_setting_is_kept_or_refused(start, tokenizer):
    admit = start(constrained_json_disable_any_whitespace=True)
    assert takes(tokenizer, admit(json_schema=json.dumps(WEATHER)), '{"city":"Rome"}')
    assert not takes(tokenizer, admit(json_schema=json.dumps(WEATHER)), '{"city": "Rome"}')
    with pytest.raises(ost.BackendError, match="--constrained-json-max-whitespace-cnt"):
        start(constrained_json_max_whitespace_cnt=3)


def test_every_kind_of_request_in_one_batch_on_random_logits(start, tokenizer):
    admit = start()
    schema = {"type": "array", "items": {"enum": [1, 2, 3]}, "minItems": 3, "uniqueItems": True}
    tag = {"format": {"type": "tag", "begin": "<a>", "content": {"pattern": "[xy]"}, "end": "</a>"}}
    requests = [
        admit(json_schema=json.dumps(schema)),
        admit(json_schema=json.dumps(schema)),  # from SGLang's cache
        admit(regex="(?!0)[0-9]{3}"),
        admit(ebnf='root ::= "yes" | "no"'),
        admit(ebnf='start: "go " /[0-9]/'),
        admit(structural_tag=json.dumps(tag)),
    ]
    assert [request.grammar.grammar_stats.is_cache_hit for request in requests[:2]] == [False, True]
    outputs, generator = [[] for _ in requests], torch.Generator().manual_seed(0)
    while not all(request.grammar.is_terminated() for request in requests):
        logits = masked([*requests, Request()], torch.rand(7, len(tokenizer), generator=generator))
        assert logits[-1].isfinite().all()
        for request, output, token in zip(requests, outputs, logits.argmax(1).tolist(), strict=False):
            if not request.grammar.is_terminated():
                request.grammar.accept_token(token)
                output.append(token)
    first, second, number, word, lark, tagged = tokenizer.batch_decode(outputs, skip_special_tokens=True)
    jsonschema.validate(json.loads(first), schema)
    jsonschema.validate(json.loads(second), schema)
    assert 100 <= int(number) <= 999 and word in ("yes", "no")
    assert lark in [f"go {digit}" for digit in range(10)] and tagged in ("<a>x</a>", "<a>y</a>")


def test_a_bad_request_is_aborted_with_its_place(start):
    assert "/properties/age/type" in start()(json_schema=json.dumps(BROKEN)).error


def test_a_tree_of_drafts(start, tokenizer):
    from sglang.srt.sampling.grammar_mask import traverse_tree

    grammar, eos = start()(regex="1[23]|45").grammar, tokenizer.eos_token_id
    one, two, three, four, five, nine = tokenizer.convert_tokens_to_ids(list("123459"))
    # The root has the children 1, 9 and 4. Below 1 comes 2, and below that the end.
    drafts = torch.tensor([0, one, nine, four, two, eos])
    children, siblings = torch.tensor([1, 4, -1, -1, 5, -1]), torch.tensor([-1, 2, 3, -1, -1, -1])
    for _ in range(2):  # the walk leaves the grammar where it was
        mask = grammar.allocate_vocab_mask(len(tokenizer), len(drafts), "cpu")
        traverse_tree(children, siblings, drafts, grammar, mask, len(tokenizer))
        assert [tokens_in(mask[row]) for row in (0, 1, 3, 4)] == [{one, four}, {two, three}, {five}, {eos}]
        assert (mask[[2, 5]] == -1).all()


def test_the_constraint_starts_after_reasoning(start, tokenizer):
    admit = start(reasoning_parser="qwen3")
    for text, fits in (("Hm, let me see.</think>yes", True), ("Hm.</think>maybe", False)):
        assert takes(tokenizer, admit(regex="yes|no", require_reasoning=True), text) == fits
    assert takes(tokenizer, admit(regex="yes|no"), "no")


def test_strict_thinking_ends_at_its_budget(start, tokenizer):
    admit = start(reasoning_parser="qwen3", enable_strict_thinking=True)
    options = {"require_reasoning": True, "custom_params": {"thinking_budget": 2}}
    for constraint in ({}, {"regex": "yes"}):
        assert takes(tokenizer, admit(**options, **constraint), "one two</think>yes")
        assert not takes(tokenizer, admit(**options, **constraint), "one two three</think>yes")


def test_the_constraints_that_sglang_writes_for_forced_calls(start, tokenizer):
    from sglang.srt.entrypoints.openai.protocol import Tool, ToolChoice
    from sglang.srt.function_call.function_call_parser import FunctionCallParser
    from sglang.srt.function_call.utils import get_json_schema_constraint

    admit, tools = start(), [Tool(**tool) for tool in TOOLS]
    for choice in ("required", ToolChoice(function={"name": "get_time"})):
        schema = json.dumps(get_json_schema_constraint(tools, choice))
        for parameters, fits in (({}, True), ({"made_up": 1}, False)):
            text = json.dumps([{"name": "get_time", "parameters": parameters}])
            assert takes(tokenizer, admit(json_schema=schema), text) == fits

    kind, tag = FunctionCallParser(tools, "qwen").get_structure_constraint("required")
    constraint = {kind: json.dumps(tag.model_dump(by_alias=True))}
    call = '<tool_call>\n{"name":"get_weather", "arguments":{"city": "%s"}}\n</tool_call>'
    assert takes(tokenizer, admit(**constraint), call % "Rome")
    assert not takes(tokenizer, admit(**constraint), call % "Oslo")
    assert not takes(tokenizer, admit(**constraint), "No call.")
