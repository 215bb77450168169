"""Tokenizers that drop the space before the first word. Their own decoders say what a text is."""

import pickle
import random
import re

import numpy as np
import pytest
import regex
import tokenizers
from tokenizers import decoders

import outlines_structured as ost

from ..helpers import tokens_in
from .toy import ToyBackend, allowed

PIECES = ["</s>", "▁", "▁▁", "<0x20>", "a", "b", "ab", "▁a", "▁b", "▁ab", "▁aba", "▁▁a", "a▁b", "!", "▁!"]
SPACES = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
DECODERS = {
    "metaspace": decoders.Metaspace(),
    "metaspace-never": decoders.Metaspace(prepend_scheme="never"),
    "strip": decoders.Sequence([*SPACES, decoders.Strip(" ", 1, 0)]),
    "no-strip": decoders.Sequence(SPACES),
}
PATTERNS = ["ab|b", " a", "[ab ]{3}", "a? b!", "(abab)?", "abab b(a|b)"]
BACKENDS = ["native", "xgrammar", "regex"]


def small_tokenizer(decoder):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, -1.0) for piece in PIECES], 0))
    tokenizer.decoder = DECODERS[decoder]
    tokenizer.add_special_tokens(["</s>"])
    return tokenizer


def fitting(tokenizer, pattern, output):
    texts = tokenizer.decode_batch([[*output, id_] for id_ in range(len(PIECES))])
    return {id_ for id_, text in enumerate(texts) if regex.fullmatch(pattern, text, partial=id_ > 0)}


def mask(matcher, size=None):
    bitmask = np.zeros((1, ((size or len(PIECES)) + 31) // 32), np.int32)
    matcher.fill_bitmask(bitmask)
    return tokens_in(bitmask[0])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("decoder", DECODERS)
def test_a_matcher_follows_the_decoded_text(decoder, backend):
    tokenizer, rng = small_tokenizer(decoder), random.Random(0)
    for pattern in PATTERNS:
        matcher, output = ost.get_backend(backend, tokenizer).compile(ost.Regex(pattern)).matcher(), []
        for _ in range(60):
            ids = {0} if 0 in output else fitting(tokenizer, pattern, output)
            assert mask(matcher) == ids, (pattern, output)
            assert all(map(matcher.fork().accept_token, matcher.forced_tokens()))
            assert not any(map(matcher.accept_token, set(range(len(PIECES))) - ids))
            assert (matcher.is_complete, matcher.is_terminated) == (0 in ids, 0 in output)
            if rng.random() < 0.3:
                count = rng.randint(0, len(output))
                matcher.rollback(count)
                del output[len(output) - count :]
            else:
                output.append(rng.choice(sorted(ids)))
                matcher = matcher.fork()
                assert matcher.accept_token(output[-1])
        with pytest.raises(ValueError):
            matcher.rollback(len(output) + 1)


class Borrowed(ost.CompiledGrammar):
    def __init__(self, grammar):
        self.grammar = grammar

    def matcher(self):
        return self.grammar.continuation_matcher()


class Borrower(ost.BaseBackend):
    def compile(self, constraint):
        return Borrowed(ost.get_backend("native", self.vocabulary).compile(constraint))


@pytest.mark.parametrize("name", [*BACKENDS, ToyBackend, Borrower])
def test_a_processor_follows_the_decoded_text(name):
    tokenizer, rng = small_tokenizer("strip"), random.Random(0)
    vocabulary = ost.Vocabulary.from_tokenizer(tokenizer)
    backend = ost.get_backend(name, vocabulary) if name in BACKENDS else name(vocabulary)
    for pattern in PATTERNS * 3:
        processor, rows = backend.get_regex_logits_processor(pattern), [[], [], []]
        for _ in range(4):
            masks = allowed(processor, *([4, *row] for row in rows), width=len(PIECES))
            assert masks == [{0} if 0 in row else fitting(tokenizer, pattern, row) for row in rows]
            rows = [[*rows[at], rng.choice(sorted(masks[at]))] for at in rng.choices(range(3), k=3)]


@pytest.mark.parametrize("backend", BACKENDS)
def test_after_a_marker_the_space_is_real(backend):
    backend = ost.get_backend(backend, small_tokenizer("strip"))
    processor = backend.get_regex_logits_processor("b| a", start_after="!")
    allowed(processor, [4], width=len(PIECES))
    [ids] = allowed(processor, [4, PIECES.index("▁!")], width=len(PIECES))
    assert {PIECES[id_] for id_ in ids} == {"b", "▁", "<0x20>", "▁a"}


def test_saved_and_pickled_grammars(tmp_path):
    tokenizer = small_tokenizer("strip")
    backend = ost.get_backend("native", tokenizer)
    compiled = backend.compile(ost.Regex("ab"))
    # A file does not record how the first token reads: the backend that opens it decides.
    literal = ost.get_backend("native", ost.Vocabulary(backend.vocabulary.tokens, 0)).compile(ost.Regex("ab"))
    literal.save(tmp_path / "file")
    assert mask(pickle.loads(pickle.dumps(literal)).matcher()) == {PIECES.index("a"), PIECES.index("ab")}
    for grammar in (backend.load(tmp_path / "file"), pickle.loads(pickle.dumps(compiled))):
        assert mask(grammar.matcher()) == fitting(tokenizer, "ab", [])


@pytest.mark.parametrize("backend", ["native", "xgrammar"])
@pytest.mark.parametrize("name", ["t5_tokenizer", "sentencepiece_tokenizer"])
def test_real_tokenizers(name, backend, request):
    tokenizer = request.getfixturevalue(name)
    backend = ost.get_backend(backend, tokenizer)
    tokens = backend.vocabulary.tokens
    texts = {id_: tokenizer.decode([id_]) for id_, token in enumerate(tokens) if token}
    expected = {id_ for id_, text in texts.items() if re.fullmatch("[a-m]{0,4}", text)}
    assert mask(backend.compile(ost.Regex("[a-m]{4}")).matcher(), len(tokens)) == expected
    forced = backend.compile(ost.Regex("The answer is (yes|no)")).matcher().forced_tokens()
    assert [tokens[id_] for id_ in forced] == [b" The", b" answer", b" is"]


QUESTION = "Is a cat a plant? yes or no"


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_choice_leaves_flan_t5_its_answer(t5_model, t5_tokenizer, backend):
    model = ost.from_transformers(t5_model, t5_tokenizer, backend=backend)
    result = model.generate(QUESTION, ost.Choice(["yes", "no"]))
    assert (model.generate(QUESTION).text, result.text, result.value) == ("no", "no", "no")
    assert model.generate(QUESTION, ost.Choice([" yes", " no"])).value in (" yes", " no")


def test_closing_counts_the_first_token_as_it_reads(t5_model, t5_tokenizer):
    model = ost.from_transformers(t5_model, t5_tokenizer)
    for text, tokens in (("wonderful", 1), (" wonderful", 2)):
        result = model.generate(QUESTION, ost.Choice([text]), close_by_limit=True, max_tokens=tokens)
        assert result.value == text


def test_in_a_raw_completion_the_space_is_real(t5_tokenizer):
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(vocab_size=len(t5_tokenizer), n_embd=8, n_layer=1, n_head=1, eos_token_id=1)
    model = ost.from_transformers(GPT2LMHeadModel(config).eval(), t5_tokenizer)
    result = model.generate("It is", ost.Choice([" wonderful"]), close_by_limit=True, max_tokens=1)
    assert result.text == " wonderful"
    with pytest.raises(ValueError, match="close_by_limit needs"):
        model.generate("It is", ost.Choice(["wonderful"]), close_by_limit=True, max_tokens=1)
