import re
from itertools import count

import outlines
import pytest
import torch
from transformers import AutoModelForCausalLM

import outlines_structured as ost

from ..conftest import SMOLLM
from .conftest import LONGER_PROMPT, MAX_TOKENS, MISLEADING_PROMPT, PROMPT, RECORD, assert_records


@pytest.fixture
def generate(smollm_model, smollm_tokenizer):
    def generate(processor, *prompts, max_new_tokens=MAX_TOKENS, **options):
        torch.manual_seed(0)
        inputs = smollm_tokenizer(list(prompts), padding=True, return_tensors="pt")
        processors = [processor] if processor else []
        output = smollm_model.generate(
            **inputs, logits_processor=processors, max_new_tokens=max_new_tokens, **options
        )
        return smollm_tokenizer.batch_decode(output[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)

    return generate


@pytest.fixture(scope="module")
def assistant():
    """Two of the model's thirty layers, so that many drafts are rejected."""
    return AutoModelForCausalLM.from_pretrained(SMOLLM, dtype="float32", num_hidden_layers=2)


def test_greedy_and_a_second_turn(generate, processor):
    [first] = generate(processor, PROMPT)
    assert_records(first, *generate(processor, f"{PROMPT}{first}<|im_end|>Bob is 51."))


def test_sampling_from_a_left_padded_batch(generate, processor):
    texts = generate(
        processor, PROMPT, LONGER_PROMPT, do_sample=True, temperature=3.0, num_return_sequences=2
    )
    assert_records(*texts)
    assert len(set(texts)) > 2


def test_beam_search(generate, processor):
    texts = generate(processor, PROMPT, num_beams=3, num_return_sequences=3, early_stopping=True)
    assert_records(*texts)
    assert len(set(texts)) == 3


def test_more_beams_than_tokens_to_choose_from(generate, backend):
    processor = backend.get_logits_processor(ost.Choice(["1", "23"]))
    texts = generate(processor, PROMPT, num_beams=4, num_return_sequences=2, max_new_tokens=4)
    assert sorted(texts) == ["1", "23"] and processor.error is None
    assert generate(processor, PROMPT, num_beams=4, do_sample=True, max_new_tokens=4) in (["1"], ["23"])
    assert processor.error is None


def test_a_sampler_that_draws_a_forbidden_token(generate, backend, smollm_tokenizer, monkeypatch):
    """As torch's does on MPS."""
    draws, multinomial = count(), torch.multinomial

    def faulty(*arguments, **options):
        drawn = multinomial(*arguments, **options)
        if next(draws) == 2:
            drawn[0] = smollm_tokenizer.encode("word")[0]
        return drawn

    monkeypatch.setattr(torch, "multinomial", faulty)
    processor = backend.get_regex_logits_processor("[0-9]{6}")
    spoiled, whole = generate(processor, PROMPT, LONGER_PROMPT, do_sample=True)
    assert re.fullmatch("[0-9]{2}word", spoiled) and re.fullmatch("[0-9]{6}", whole)
    assert "token 3 of the output" in str(processor.error)


def test_drafts_leave_the_greedy_text_unchanged(generate, processor, assistant):
    plain = generate(processor, MISLEADING_PROMPT)
    assert_records(*plain)
    assert generate(processor, MISLEADING_PROMPT, prompt_lookup_num_tokens=4) == plain
    assert processor.error is None
    assert generate(processor, MISLEADING_PROMPT, assistant_model=assistant) == plain
    assert processor.error is None


def test_a_constraint_for_each_row(generate, backend):
    processor = backend.get_logits_processor([RECORD, None, ost.Regex("[A-C]-7")])
    record, free, code = generate(processor, PROMPT, PROMPT, PROMPT, max_new_tokens=9)
    assert_records(record)
    assert re.fullmatch("[A-C]-7", code)
    assert free.startswith(generate(None, PROMPT, max_new_tokens=3)[0])


def test_the_constraint_outranks_other_processors(generate, backend, smollm_tokenizer):
    processor = backend.get_regex_logits_processor("7")
    options = {"min_new_tokens": 4, "bad_words_ids": [smollm_tokenizer.encode("7")], "do_sample": True}
    assert generate(processor, PROMPT, **options) == ["7"]


def test_several_ends_and_untouched_raw_logits(backend_name, smollm_model, smollm_tokenizer):
    backend = ost.get_backend(backend_name, smollm_tokenizer, eos_token_ids=[0, 2])
    output = smollm_model.generate(
        **smollm_tokenizer(PROMPT, return_tensors="pt"),
        logits_processor=[backend.get_regex_logits_processor("7")],
        eos_token_id=[0, 2],
        max_new_tokens=4,
        return_dict_in_generate=True,
        output_scores=True,
        output_logits=True,
    )
    assert len(output.scores) == 2
    assert output.scores[1][0].isfinite().nonzero().flatten().tolist() == [0, 2]
    assert output.logits[1].isfinite().all()


def test_an_encoder_decoder_with_padded_logits(backend_name, t5_model, t5_tokenizer):
    backend = ost.get_backend(backend_name, t5_tokenizer)
    processor = backend.get_regex_logits_processor("[0-9]{2}-(yes|no)")
    inputs = t5_tokenizer([PROMPT, LONGER_PROMPT], padding=True, return_tensors="pt")
    for options in ({}, {"num_beams": 2}):
        output = t5_model.generate(
            **inputs, logits_processor=[processor], max_new_tokens=MAX_TOKENS, **options
        )
        for text in t5_tokenizer.batch_decode(output, skip_special_tokens=True):
            assert re.fullmatch("[0-9]{2}-(yes|no)", text)
    with pytest.raises(ost.ConstraintError, match=r"\{"):
        backend.get_logits_processor(RECORD)


def test_outlines(backend_name, smollm_model, smollm_tokenizer):
    model = outlines.from_transformers(smollm_model, smollm_tokenizer)
    processor = ost.get_backend(backend_name, model).get_logits_processor(ost.Choice(["A7", "B8"]))
    assert outlines.Generator(model, processor=processor)(PROMPT, max_new_tokens=5) in ("A7", "B8")
