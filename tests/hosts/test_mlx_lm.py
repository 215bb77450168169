import re

import mlx_lm
import outlines
import pytest
from mlx_lm.generate import BatchGenerator

import outlines_structured as ost

from ..conftest import SMOLLM
from .conftest import MAX_TOKENS, PROMPT, RECORD, assert_records

CODE = "[A-C][0-9]{2}"


def first_layers(count):
    model, tokenizer = mlx_lm.load(SMOLLM)
    del model.model.layers[count:]
    return model, tokenizer


@pytest.fixture(scope="module")
def shallow():
    """MLX is slow on a CPU, so most tests run three of the model's thirty layers, on a short text."""
    return first_layers(3)


@pytest.fixture(scope="module")
def draft_model():
    return first_layers(1)[0]


@pytest.fixture(scope="module")
def code_processor(backend_name, shallow):
    return ost.get_backend(backend_name, shallow[1]).get_regex_logits_processor(CODE)


def test_generate_with_the_whole_model(smollm_mlx):
    processor = ost.get_backend("auto", smollm_mlx[1]).get_logits_processor(RECORD)
    assert_records(mlx_lm.generate(*smollm_mlx, PROMPT, logits_processors=[processor], max_tokens=MAX_TOKENS))


def test_generate(shallow, code_processor):
    text = mlx_lm.generate(*shallow, "Seat", logits_processors=[code_processor], max_tokens=MAX_TOKENS)
    assert re.fullmatch(CODE, text)


def test_outlines(shallow):
    model = outlines.from_mlxlm(*shallow)
    processor = ost.get_backend("auto", model).get_regex_logits_processor(CODE)
    assert re.fullmatch(CODE, outlines.Generator(model, processor=processor)("Seat", max_tokens=MAX_TOKENS))


def test_streams_with_and_without_drafts(shallow, code_processor, draft_model):
    for options in ({}, {"draft_model": draft_model, "num_draft_tokens": 2}):
        pieces = list(
            mlx_lm.stream_generate(
                *shallow, "Seat", MAX_TOKENS, logits_processors=[code_processor], **options
            )
        )
        assert re.fullmatch(CODE, "".join(piece.text for piece in pieces))
        assert pieces[-1].finish_reason == "stop"


def test_one_processor_serves_every_row_of_a_batch(shallow, code_processor):
    model, tokenizer = shallow
    generator = BatchGenerator(model, stop_tokens=[[id_] for id_ in tokenizer.eos_token_ids])
    prompts = [tokenizer.encode(prompt) for prompt in ("Seat", "Gate ")]
    uids = generator.insert(prompts, [MAX_TOKENS] * 2, logits_processors=[[code_processor]] * 2)
    outputs = {uid: [] for uid in uids}
    while responses := generator.next_generated():
        for response in responses:
            outputs[response.uid].append(response.token)
    generator.close()
    for output in outputs.values():
        assert re.fullmatch(CODE + re.escape(tokenizer.eos_token), tokenizer.decode(output))
