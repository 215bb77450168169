"""The bytes of each token are checked against the tokenizer's own encoder and decoder."""

import pickle
import random
import shutil
from importlib.resources import files
from types import SimpleNamespace

import numpy as np
import pytest
import regex
import tokenizers

import outlines_structured as ost

from .conftest import GPT2, SMOLLM, load_tokenizer
from .helpers import BYTES

MISTRAL_DATA = files("mistral_common") / "data"
TEXTS = ['{"name": "Zoë", "ids": [1, 22]}', "🦩龘 naïve\tİ\r\n\n  x", "a\x00\x7f\xa0\xad <0x41> Ġ"]


def spell(vocabulary, ids):
    return b"".join(vocabulary.tokens[id_] for id_ in ids)


@pytest.fixture(scope="module")
def mistral_in_transformers(tmp_path_factory):
    from transformers import LlamaTokenizer

    folder = tmp_path_factory.mktemp("mistral")
    shutil.copy(MISTRAL_DATA / "tokenizer.model.v1", folder / "tokenizer.model")
    return LlamaTokenizer.from_pretrained(folder)


@pytest.fixture(scope="module")
def python_sentencepiece():
    from transformers import SentencePieceBackend

    path = str(MISTRAL_DATA / "tokenizer.model.v1")
    return SentencePieceBackend(vocab_file=path, eos_token="</s>", bos_token="<s>", unk_token="<unk>")


@pytest.fixture(scope="module")
def tekken():
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    return MistralTokenizer.from_file(str(MISTRAL_DATA / "tekken_240718.json"))


def encode_in_transformers(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False)


# For each fixture: how it encodes, and what it puts before the text.
REAL = {
    "gpt2_tokenizer": (encode_in_transformers, ""),
    "smollm_tokenizer": (encode_in_transformers, ""),
    "mistral_in_transformers": (encode_in_transformers, " "),
    "python_sentencepiece": (encode_in_transformers, " "),
    "sentencepiece_tokenizer": (lambda it, text: it.encode(text), " "),
    "llama3_tokenizer": (lambda it, text: it.model.encode(text), ""),
    "tekken": (lambda it, text: it.instruct_tokenizer.tokenizer.encode(text, False, False), ""),
}


@pytest.mark.parametrize("name", REAL)
def test_texts_survive_a_round_trip(name, request):
    tokenizer, (encode, prefix) = request.getfixturevalue(name), REAL[name]
    vocabulary = ost.Vocabulary.from_tokenizer(tokenizer)
    for text in TEXTS:
        ids = encode(tokenizer, text)
        assert spell(vocabulary, ids) == (prefix + text).encode()
        assert spell(vocabulary, vocabulary.encode(text.encode())) == text.encode()
        assert vocabulary.encode((prefix + text).encode()) == ids


@pytest.mark.parametrize("name", ["gpt2_tokenizer", "mistral_in_transformers", "t5_tokenizer"])
def test_each_token_reads_as_the_decoder_writes_it(name, request):
    tokenizer = request.getfixturevalue(name)
    vocabulary = ost.Vocabulary.from_tokenizer(tokenizer)
    anchor = tokenizer.convert_tokens_to_ids("a")
    decoded = tokenizer.backend_tokenizer.decode_batch([[anchor, id_] for id_ in range(len(tokenizer))])
    assert ["a" + token.decode(errors="replace") for token in vocabulary.tokens] == decoded


@pytest.mark.parametrize("name", ["smollm_tokenizer", "sentencepiece_tokenizer", "llama3_tokenizer"])
def test_a_pickled_vocabulary_still_encodes(name, request):
    vocabulary = ost.Vocabulary.from_tokenizer(request.getfixturevalue(name))
    ids = vocabulary.encode(b" unbelievably quick")
    copy = pickle.loads(pickle.dumps(vocabulary))
    assert (copy.tokens, copy.eos_token_ids) == (vocabulary.tokens, vocabulary.eos_token_ids)
    assert copy._encoder(" unbelievably quick")[-len(ids) :] == ids


def test_added_tokens_are_text_and_special_ones_are_not():
    tokenizer = load_tokenizer(GPT2)
    tokenizer.add_special_tokens({"pad_token": "<pad>"})
    tokenizer.add_tokens(["<think>", "two words", "龘龘"])
    vocabulary = ost.Vocabulary.from_tokenizer(tokenizer)
    assert vocabulary.tokens[50256:] == (b"", b"", b"<think>", b"two words", "龘龘".encode())
    assert vocabulary.encode(b"a<think>") == tokenizer.encode("a<think>")
    assert spell(vocabulary, vocabulary.encode(b"a<pad>")) == b"a<pad>"

    never_resized = ost.Vocabulary.from_tokenizer(tokenizer, vocab_size=50257)
    assert spell(never_resized, never_resized.encode(b"a<think>")) == b"a<think>"


def test_encoding_ignores_the_padding_that_the_owner_uses(gpt2_tokenizer):
    tokenizer = tokenizers.Tokenizer.from_str(gpt2_tokenizer.backend_tokenizer.to_str())
    tokenizer.enable_padding(length=16)
    tokenizer.enable_truncation(1)
    ids = ost.Vocabulary.from_tokenizer(tokenizer).encode(b" unbelievably quick")
    assert ids == gpt2_tokenizer.encode(" unbelievably quick")


def test_encoding_survives_broken_characters_and_missing_bytes(gpt2_vocabulary, t5_tokenizer):
    data = "🦩 and 龘".encode()[1:-1]
    assert spell(gpt2_vocabulary, gpt2_vocabulary.encode(data)) == data
    t5 = ost.Vocabulary.from_tokenizer(t5_tokenizer)
    assert spell(t5, t5.encode(b"hello  world")) == b"hello  world"
    assert spell(t5, t5.encode(b"hello{world")) == b"hello"


def test_end_of_sequence_ids(smollm_tokenizer, gpt2_tokenizer, llama3_tokenizer):
    from mlx_lm.tokenizer_utils import TokenizerWrapper

    def ends(tokenizer, **options):
        return set(ost.Vocabulary.from_tokenizer(tokenizer, **options).eos_token_ids)

    assert ends(smollm_tokenizer) == {2}
    assert ends(smollm_tokenizer, eos_token_ids=np.array([0, 2])) == {0, 2}
    assert ends(TokenizerWrapper(smollm_tokenizer, eos_token_ids=[0])) == {0, 2}
    assert ends(gpt2_tokenizer.backend_tokenizer) == {50256}
    assert ends(llama3_tokenizer.model) == {128001, 128009}


def test_an_ordinary_token_that_ends_the_sequence_has_no_bytes(gpt2_vocabulary):
    vocabulary = ost.Vocabulary.from_tokenizer(gpt2_vocabulary, eos_token_ids=198, vocab_size=50304)
    assert (gpt2_vocabulary.tokens[198], vocabulary.tokens[198]) == (b"\n", b"")
    assert vocabulary.tokens[50256:] == (b"",) * 48


def test_a_model_brings_its_width_and_its_ends(t5_model, t5_tokenizer, monkeypatch):
    import outlines

    monkeypatch.setattr(t5_model.generation_config, "eos_token_id", [5, 99999])
    vocabulary = ost.Vocabulary.from_tokenizer(outlines.from_transformers(t5_model, t5_tokenizer))
    assert (len(t5_tokenizer), vocabulary.vocab_size, vocabulary.eos_token_ids) == (32100, 32128, (1, 5))
    assert ost.Vocabulary.from_tokenizer(SimpleNamespace(vocabulary=vocabulary)) is vocabulary


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tokens": ["a"], "eos_token_ids": 1}, "token 0 must be bytes"),
        ({"tokens": [b"a"], "eos_token_ids": []}, "no end-of-sequence token"),
        ({"tokens": [b"a"], "eos_token_ids": -1}, "must be an integer"),
        ({"tokens": [b"a"], "eos_token_ids": "</s>"}, "must be an integer"),
        ({"tokens": [b"a"], "eos_token_ids": 5, "vocab_size": 3}, "past vocab_size"),
        ({"tokens": [None, b"a", b"b"], "eos_token_ids": 0, "vocab_size": 2}, "at least 3 logits"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ost.VocabularyError, match=message):
        ost.Vocabulary(**arguments)


def test_what_cannot_be_read_is_refused():
    with pytest.raises(ost.VocabularyError, match="cannot read tokens from a str"):
        ost.Vocabulary.from_tokenizer("gpt2")
    word_piece = tokenizers.Tokenizer(tokenizers.models.WordPiece({"[UNK]": 0, "a": 1, "##b": 2}))
    with pytest.raises(ost.VocabularyError, match="word boundaries"):
        ost.Vocabulary.from_tokenizer(word_piece, eos_token_ids=0)


def forced_pieces(vocabulary, pattern, forced, history=()):
    def can_continue(data):
        return regex.fullmatch(pattern, data, partial=True) is not None

    return [vocabulary.tokens[id_] for id_ in vocabulary.forced_tokens(history, forced, can_continue)]


def test_forced_tokens_leave_out_what_could_merge(llama3_vocabulary):
    opening = llama3_vocabulary.encode(b'{"')
    assert forced_pieces(llama3_vocabulary, rb'order(Id|Name)":1\}', b"order", opening) == []
    assert forced_pieces(llama3_vocabulary, rb'name":\d', b'name":', opening) == [b"name", b'":']
    assert forced_pieces(llama3_vocabulary, rb"It is (yes|no)", b"It is ") == [b"It", b" is"]


def test_forced_tokens_without_an_encoder_are_the_longest_matches():
    vocabulary = ost.Vocabulary([b"a", b"b", b"c", b"ab", b"cd", b"d", b"e"], 7)
    assert forced_pieces(vocabulary, rb"abc[de]", b"abc") == [b"ab"]
    assert forced_pieces(vocabulary, rb"abc[ae]", b"abc") == [b"ab", b"c"]


@pytest.mark.parametrize("name", ["llama3_tokenizer", "sentencepiece_tokenizer"])
def test_forced_tokens_begin_the_tokenizers_split_of_every_sentence(name, request):
    tokenizer, (encode, prefix) = request.getfixturevalue(name), REAL[name]
    vocabulary = ost.Vocabulary.from_tokenizer(tokenizer)
    words = ["order", "Id", "Name", " the", '":', ' "', "_id", "12", " é", "ing", ", ", "\n"]
    rng, forced_count = random.Random(0), 0
    for _ in range(200):
        stem = "x" + "".join(rng.choices(words, k=4))
        sentences = [stem + ending for ending in rng.sample(words, 3)]
        pattern = b"|".join(regex.escape((prefix + text).encode()) for text in sentences)
        pieces = forced_pieces(vocabulary, pattern, (prefix + stem).encode())
        forced_count += len(pieces)
        for text in sentences:
            assert [vocabulary.tokens[id_] for id_ in encode(tokenizer, text)][: len(pieces)] == pieces
    assert forced_count > 600


def test_byt5_has_a_token_for_each_byte():
    from transformers import ByT5Tokenizer

    tokenizer = ByT5Tokenizer()
    tokenizer.add_tokens(["größe"])
    vocabulary = ost.Vocabulary.from_tokenizer(tokenizer)
    assert vocabulary.tokens[:260] == (b"", b"", b"", *BYTES, b"")
    assert vocabulary.eos_token_ids == (1,)
    assert vocabulary.tokens[-1] == "größe".encode()
    for text in TEXTS:
        ids = tokenizer.encode(text, add_special_tokens=False)
        assert spell(vocabulary, ids) == tokenizer.decode(ids).encode() == text.encode()
        assert vocabulary.encode(text.encode()) == ids


def test_a_tokenizer_that_fastokens_has_patched(smollm_vocabulary):
    fastokens = pytest.importorskip("fastokens")
    fastokens.patch_transformers()
    try:
        tokenizer = load_tokenizer(SMOLLM)
    finally:
        fastokens.unpatch_transformers()
    assert type(tokenizer.backend_tokenizer).__module__.startswith("fastokens")
    vocabulary = ost.Vocabulary.from_tokenizer(tokenizer)
    assert vocabulary.tokens == smollm_vocabulary.tokens
    assert vocabulary.encode(b" unbelievably quick") == smollm_vocabulary.encode(b" unbelievably quick")
