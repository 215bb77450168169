"""Runs only where llama-cpp-python is installed; docs/hosts/llama-cpp.md says how."""

import pickle
import re

import numpy as np
import outlines
import pytest

import outlines_structured as ost
from outlines_structured.integrations.llama_cpp import constrain

from .conftest import LONGER_PROMPT, MAX_TOKENS, MISLEADING_PROMPT, PROMPT, RECORD, assert_records
from .gguf_writer import write_gguf

llama_cpp = pytest.importorskip("llama_cpp")


@pytest.fixture(scope="module")
def load(smollm_model, smollm_tokenizer, tmp_path_factory):
    path = tmp_path_factory.mktemp("gguf") / "smollm.gguf"
    write_gguf(smollm_model, smollm_tokenizer, path)
    yield lambda **options: llama_cpp.Llama(
        str(path), n_threads=1, n_threads_batch=1, verbose=False, **options
    )
    path.unlink()


@pytest.fixture(scope="module")
def llama(load):
    return load()


@pytest.fixture(scope="module")
def processor(backend_name, llama):
    return ost.get_backend(backend_name, llama).get_logits_processor(RECORD)


@pytest.fixture
def failing_processor(llama):
    """Made for a larger model."""
    vocabulary = ost.Vocabulary([b"a"] * (llama.n_vocab() + 1), llama.token_eos())
    return ost.get_backend("native", vocabulary).get_regex_logits_processor("a+")


def complete(llama, processors, prompt, temperature=0.0):
    answer = llama(
        prompt, logits_processor=processors, max_tokens=MAX_TOKENS, temperature=temperature, seed=1
    )
    return answer["choices"][0]["text"]


def test_its_tokenizer_reads_like_the_original(load, smollm_vocabulary):
    llama = load(vocab_only=True)
    vocabulary = ost.Vocabulary.from_tokenizer(llama.tokenizer())
    assert vocabulary.tokens == smollm_vocabulary.tokens
    assert {0, 2} <= set(vocabulary.eos_token_ids)  # llama.cpp also stops at <|endoftext|>
    data = ' unbelievably "🦩"'.encode()
    assert vocabulary.encode(data) == smollm_vocabulary.encode(data)
    copy = pickle.loads(pickle.dumps(vocabulary))
    llama.close()
    for orphan in (vocabulary, copy):
        assert b"".join(orphan.tokens[id_] for id_ in orphan.encode(data)) == data


def test_greedy_sampling_and_a_second_turn(llama, processor):
    first = complete(llama, [processor], PROMPT)
    assert_records(first, complete(llama, [processor], PROMPT, temperature=3.0))
    assert_records(complete(llama, [processor], f"{PROMPT}{first}\n{LONGER_PROMPT}"))


def test_drafts_leave_the_greedy_text_unchanged(load, llama, processor):
    plain = complete(llama, [processor], MISLEADING_PROMPT)
    right = llama.tokenize((MISLEADING_PROMPT + plain).encode())
    lookup = llama_cpp.llama_speculative.LlamaPromptLookupDecoding(num_pred_tokens=3)
    for draft_model in (lookup, lambda ids: np.array([*right[len(ids) :][:2], 99], np.intc)):
        drafting = load(draft_model=draft_model)
        with constrain(drafting, processor) as processors:
            assert [complete(drafting, processors, MISLEADING_PROMPT) for _ in range(2)] == [plain] * 2
        assert drafting.draft_model is draft_model
    with pytest.raises(ost.VocabularyError, match="draft_model"):
        ost.get_backend("native", drafting)


@pytest.mark.parametrize("copied", [False, True])
def test_a_bias_acts_within_the_constraint(llama, copied):
    processor = ost.get_backend("native", llama).get_regex_logits_processor("[0-9]{3}")
    seven, word = (llama.tokenize(text, add_bos=False)[0] for text in (b"7", b"word"))
    with constrain(llama, processor) as processors:
        options = {"logits_processor": llama_cpp.LogitsProcessorList(processors) if copied else processors}
        assert re.fullmatch("[0-9]{3}", llama(PROMPT, logit_bias={}, **options)["choices"][0]["text"])
        options["logit_bias"] = {seven: 50, word: 100}
        assert llama(PROMPT, **options)["choices"][0]["text"] == "777"
        chat = llama.create_chat_completion([{"role": "user", "content": PROMPT}], **options)
        assert chat["choices"][0]["message"]["content"] == "777"
    assert "create_completion" not in vars(llama)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_swallowed_failure_ends_the_text_and_stays_visible(llama, failing_processor):
    assert complete(llama, [failing_processor], PROMPT) == ""
    assert isinstance(failing_processor.error, ost.VocabularyError)


def test_constrain_raises_the_failure(llama, failing_processor):
    with pytest.raises(ost.VocabularyError), constrain(llama, failing_processor) as processors:
        complete(llama, processors, PROMPT)


def test_through_outlines(llama, backend_name):
    model = outlines.from_llamacpp(llama)
    processor = ost.get_backend(backend_name, model).get_logits_processor(RECORD)
    assert_records(outlines.Generator(model, processor=processor)(PROMPT, max_tokens=MAX_TOKENS))


def test_a_prompt_with_tools_is_that_of_transformers(llama, smollm_tokenizer):
    tools, messages = ost.Tools([{"name": "ring"}]), [{"role": "user", "content": "Say <|im_end|>."}]
    ours, theirs = (tools.prompt(it, messages)[0] for it in (llama, smollm_tokenizer))
    assert (ours, ours.ids) == (theirs, theirs.ids)
    assert (
        llama.tokenize(ours.encode(), special=True).count(llama.token_eos()) == 2
    )  # the system's, the user's
