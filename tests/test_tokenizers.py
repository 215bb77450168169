"""The tokenizers package alone, in whichever major version is installed. `make versions` tries both."""

import json
import pickle

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import outlines_structured as ost

from .conftest import GPT2, SMOLLM, T5


def working(tokenizer):
    """What encodes and decodes."""
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


@pytest.fixture(scope="module", params=[GPT2, SMOLLM, T5])
def tokenizer(request):
    tokenizer = Tokenizer.from_file(hf_hub_download(request.param, "tokenizer.json"))
    tokenizer.add_tokens(["<think>"])
    return tokenizer


@pytest.mark.parametrize("form", [lambda it: it, working], ids=["settings", "compiled"])
def test_tokens_read_as_the_decoder_writes_them(tokenizer, form):
    vocabulary, tokenizer = ost.Vocabulary.from_tokenizer(form(tokenizer)), working(tokenizer)
    anchor = tokenizer.token_to_id("a")
    for id_, token in [*enumerate(vocabulary.tokens)][::-13]:
        assert "a" + token.decode(errors="replace") == tokenizer.decode([anchor, id_])
        assert vocabulary.first_texts.get(id_, token).decode(errors="replace") == tokenizer.decode([id_])


def test_a_pickled_vocabulary_splits_as_the_tokenizer_does(tokenizer):
    vocabulary = pickle.loads(pickle.dumps(ost.Vocabulary.from_tokenizer(tokenizer)))
    text = " unbelievably quick"
    assert vocabulary._encoder(text) == working(tokenizer).encode(text, add_special_tokens=False).ids
    assert not set(vocabulary._encoder("a<|endoftext|>")) & set(vocabulary.eos_token_ids)


def test_a_processor_allows_the_tokenizers_own_split(tokenizer):
    backend = ost.get_backend("native", tokenizer)
    logits = backend.get_logits_processor(ost.Choice(["no"]))(
        [0], np.zeros(backend.vocabulary.vocab_size, "f")
    )
    [no], [yes] = (working(tokenizer).encode(text, add_special_tokens=False).ids for text in ("no", "yes"))
    assert (logits[no], logits[yes]) == (0, -np.inf)


@pytest.mark.parametrize(
    "step",
    [
        {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True},
        {"type": "Metaspace", "replacement": "Ġ", "prepend_scheme": "never", "split": True},
    ],
    ids=lambda step: step["type"],
)
def test_without_a_decoder_the_encoding_is_undone(step):
    with open(hf_hub_download(GPT2, "tokenizer.json"), encoding="utf-8") as file:
        settings = json.load(file) | {"decoder": None, "pre_tokenizer": step}
    vocabulary = ost.Vocabulary.from_tokenizer(Tokenizer.from_str(json.dumps(settings)))
    assert vocabulary.tokens[settings["model"]["vocab"]["Ġthe"]] == b" the"
