import json
from collections import Counter

import pytest

import outlines_structured as ost
from outlines_structured.generation.drafts import Style, guess

from ..tiny_model import ANSWERS, RECORD
from .oracle import plain_logits
from .records import Person


@pytest.mark.parametrize("prompt", ["spaced", "compact", "indented"])
def test_drafts_save_passes_and_change_nothing(tiny, prompt):
    plain, drafted = (tiny.generate(prompt, Person, drafts=drafts) for drafts in (False, True))
    assert plain.text == drafted.text == ANSWERS[prompt]
    assert (plain.stats.forward_passes, plain.stats.drafted) == (plain.stats.tokens, 0)
    assert drafted.stats.tokens == plain.stats.tokens
    assert drafted.stats.forward_passes <= 0.7 * plain.stats.forward_passes
    assert 0 < drafted.stats.accepted <= drafted.stats.drafted


def test_the_stats_count_the_real_forward_passes(tiny_torch):
    widths = []
    with tiny_torch._runtime.model.register_forward_hook(
        lambda _, __, given, ___: widths.append(given["input_ids"].shape[1]), with_kwargs=True
    ):
        stats = tiny_torch.generate("indented", Person).stats
    assert len(widths) == stats.forward_passes
    assert sum(widths) == stats.prompt_tokens + stats.drafted + stats.forward_passes - 1


@pytest.mark.parametrize("seed", range(5))
def test_a_seed_gives_the_same_sample_with_and_without_drafts(tiny, seed):
    options = {"temperature": 2.0, "seed": seed, "max_tokens": 40}
    assert (
        tiny.generate("spaced", Person, **options).text
        == tiny.generate("spaced", Person, drafts=False, **options).text
    )


def exact_distribution(model, prompt, options, temperature):
    """The chance of each option under masked sampling, summed over every way to split it into tokens."""
    runtime, chances = model._runtime, Counter()
    pending = [(runtime.tokenizer.encode(prompt), b"", 1.0)]
    while pending:
        ids, text, chance = pending.pop()
        if text.decode() in options:
            chances[text.decode()] += chance
            continue
        tokens = model.vocabulary.tokens
        allowed = [
            id_
            for id_, token in enumerate(tokens)
            if token and any(option.encode().startswith(text + token) for option in options)
        ]
        logits = plain_logits(runtime.model, ids)[-1, allowed]
        for id_, share in zip(allowed, (logits / temperature).softmax(0).tolist(), strict=True):
            pending.append(([*ids, id_], text + tokens[id_], chance * share))
    return chances


def test_drafts_leave_the_distribution_unchanged(tiny, tiny_torch):
    # The draft is "one", ",", " t". Taking it on trust would rule out the single token " two".
    prompt, options, draws = "<|user|>count<|end|><|assistant|>", ["one, two", "one, three", "one, ta"], 300
    expected = exact_distribution(tiny_torch, prompt, options, 25.0)
    results = tiny.generate(
        [prompt] * draws, ost.Choice(options), temperature=25.0, seed=0, chat=False, batch_size=100
    )
    counts = Counter(result.text for result in results)
    assert min(expected.values()) * draws > 5
    assert (
        sum((counts[text] - draws * share) ** 2 / (draws * share) for text, share in expected.items()) < 13.8
    )  # p = 0.001
    assert (
        0 < sum(result.stats.accepted for result in results) < sum(result.stats.drafted for result in results)
    )


@pytest.mark.parametrize(
    "spacing", [{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": "\t"}, {"indent": 0}], ids=str
)
def test_the_guess_keeps_to_the_style_so_far(byte_vocabulary, spacing):
    text = json.dumps({**RECORD, "full_name": 'a "b":  [c \\'}, **spacing).encode()
    matcher = ost.get_backend("native", byte_vocabulary).compile(ost.JsonSchema(Person)).matcher()
    style, at = Style(), 0
    for known, unknown in [(b"1815,", b"London"), (b'London"', b"England"), (b'England"', None)]:
        end = text.index(known) + len(known)
        matcher.accept_bytes(text[at:end])
        style.read(text[at:end])
        at = end
        assert guess(matcher, byte_vocabulary, style) == text[at : unknown and text.index(unknown)]


def test_unenforced_drafts_find_their_place_in_a_code_fence(tiny):
    result = tiny.generate("fenced", Person, enforce=False)
    assert (result.text, result.value) == (ANSWERS["fenced"], Person(**RECORD))
    assert result.stats.accepted >= tiny.generate("spaced", Person).stats.accepted - 2


def test_an_unenforced_grammar_changes_nothing_and_drafts_no_prose(tiny):
    result = tiny.generate("count", Person, enforce=False)
    assert (result.text, result.value, result.finish_reason) == (ANSWERS["count"], None, "stop")
    assert result.stats.drafted == tiny.generate("count", Person, enforce=False, max_tokens=9).stats.drafted
    assert tiny.generate("count", ost.Choice(["two"]), enforce=False).value is None


@pytest.mark.parametrize("bad", [ost.Regex("("), ost.Gbnf("root ::= missing"), "{not JSON", 5], ids=str)
def test_an_unenforced_grammar_may_be_bad(tiny_torch, bad):
    result = tiny_torch.generate("spaced", bad, enforce=False)
    assert (result.text, result.value, result.stats.drafted) == (ANSWERS["spaced"], None, 0)


def test_a_cache_that_cannot_be_rolled_back_runs_without_drafts(tiny_torch):
    from transformers import RwkvConfig, RwkvForCausalLM

    config = RwkvConfig(vocab_size=tiny_torch.vocabulary.vocab_size, hidden_size=16, num_hidden_layers=2)
    model = ost.from_transformers(RwkvForCausalLM(config), tiny_torch._runtime.tokenizer)
    for result in model.generate(["spaced", "count"], ost.Regex("one, two, [ab]")):
        assert (result.value[:-1], result.stats.drafted) == ("one, two, ", 0)
