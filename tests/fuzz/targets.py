"""What must hold for any bytes that a reader is given. `readers.py` searches for bytes that break it.

A reader refuses with one of the library's errors, or compiles. Then random walks along the masks meet no
dead end, and an independent oracle agrees about their texts and about slightly damaged copies of them.
"""

import hashlib
import json
import random
import re
import signal
import warnings
import zlib
from contextlib import contextmanager, suppress

from outlines_structured.backends.native import saved

import outlines_structured as ost
from outlines_structured.constraints.json_schema import KEY_ORDERS

from ..grammar.samples import lark_oracle
from ..helpers import feed, mask
from ..json_schema.oracle import ecma_patterns, load, validator_for
from ..native.compare import of_readers
from ..native.helpers import spanning_vocabulary

VOCABULARY = spanning_vocabulary()
(END,) = VOCABULARY.eos_token_ids
LIMITS = ost.Limits(compile_work=1_000_000, step_work=300_000, mean_step_work=100_000, cache_bytes=32 << 20)
BACKEND = ost.get_backend("native", VOCABULARY, limits=LIMITS)
READERS = of_readers(VOCABULARY, LIMITS)
LONGEST_TEXT = 300
EAGER = set(b'"]},ab01')
BEYOND_JSONSCHEMA = re.compile(
    r"""nullable | \$recursiveRef | exclusiveM\w+"\s*:\s*[tf]  # of another draft than the one that it assumes
      | "[gl][et]"  # of Pydantic
      | {.*{.*\$schema  # below the top, it changes draft without an $id
      | \$id"\s*:\s*(?:"\#?" | ("[^"]*").*\$id"\s*:\s*\1)  # two subschemas claim one URI
      | [0-9][eE]\+?[0-9]{2}  # it rounds large numbers to doubles""",
    re.VERBOSE | re.DOTALL,
)


class NoVerdict(Exception):
    """The oracle fails on this input, or is too slow."""


@contextmanager
def asking_an_oracle():
    def give_up(*_):
        raise NoVerdict

    signal.signal(signal.SIGVTALRM, give_up)  # libFuzzer has the wall clock's signal
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.5, 0.5)  # it repeats, in case a finalizer swallows it
    try:
        yield
    except Exception as error:
        raise NoVerdict from error
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


@contextmanager
def within_reach():
    """Ends a check that meets a limit, ours or an oracle's."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (ost.LimitError, NoVerdict):
        pass
    except ost.MatcherError as error:
        if "Limits." not in str(error) and "nests too deeply" not in str(error):
            raise


def compiled_or_none(constraint):
    try:
        return BACKEND.compile(constraint)
    except ost.ConstraintError:
        return None


def fits(compiled, text):
    matcher = compiled.matcher()
    return feed(matcher, text) and matcher.is_complete


def sentences(compiled, rng):
    for steps in (0, 3, 10, 30):
        matcher, data = compiled.matcher(), b""
        for _ in range(steps):
            bits = mask(matcher, VOCABULARY)
            assert bits[END] == matcher.is_complete, data
            refused = rng.randrange(END)
            assert bits[refused] or not matcher.accept_token(refused), (data, refused)
            allowed = bits[:END].nonzero()[0].tolist()
            if not allowed:
                break
            token = rng.choice((rng.random() < 0.6 and sorted(EAGER.intersection(allowed))) or allowed)
            assert matcher.accept_token(token), (data, token)
            data += VOCABULARY.tokens[token]
        text = (data + matcher.completion()).decode()
        if len(text) <= LONGEST_TEXT:
            assert fits(compiled, text), text
            yield text


def with_near_misses(texts, source, rng):
    for text in texts:
        cut, other = rng.randint(0, len(text)), rng.choice(source + "a0\n")
        yield from (text, text[:cut], text[:cut] + text[cut + 1 :], text[:cut] + other + text[cut:])


def compare(compiled, source, oracle):
    rng = random.Random(source)
    for text in with_near_misses(sentences(compiled, rng), source, rng):
        with asking_an_oracle():
            expected = bool(oracle(text))
        assert fits(compiled, text) == expected, f"the oracle says {expected} of {text!r}"


def regex(data):
    source = data.decode(errors="ignore")
    with within_reach():
        compiled = compiled_or_none(ost.Regex(source))
        if compiled and not any("read as the POSIX class" in note for note in compiled.notes):  # unlike `re`
            compare(compiled, source, lambda text: re.fullmatch(source, text))


def pattern(data):
    """ECMA-262 has no oracle in Python. A pattern and its negation must share out the strings."""
    source = data.decode(errors="ignore")
    with within_reach():
        inside = compiled_or_none(ost.JsonSchema({"type": "string", "pattern": source}))
        outside = compiled_or_none(ost.JsonSchema({"type": "string", "not": {"pattern": source}}))
        for one, other in ((inside, outside), (outside, inside)):
            for text in sentences(one, random.Random(source)) if one else ():
                assert isinstance(json.loads(text), str), text
                assert not (other and fits(other, text)), text


def gbnf(data):
    """The oracle is the grammar after a trip through the writer, which shapes its rules anew."""
    source = data.decode(errors="ignore")
    with within_reach():
        if compiled := compiled_or_none(ost.Gbnf(source)):
            if "<" in source:  # a walk is by bytes, and a token is none
                mask(compiled.matcher(), VOCABULARY)
                return
            again = BACKEND.compile(ost.Gbnf(ost.to_gbnf(ost.Gbnf(source), limits=LIMITS)))
            compare(compiled, source, lambda text: fits(again, text))


def lark(data):
    source = data.decode(errors="ignore")
    with within_reach():
        if compiled := compiled_or_none(ost.Lark(source, dialect="lark")):
            with asking_an_oracle():
                oracle = lark_oracle(source)
            compare(compiled, source, oracle)


def llguidance(data):
    """Its lexer only ever takes sentences away, so the oracle is the grammar with every split allowed."""
    source = data.decode(errors="ignore")
    with within_reach():
        if compiled := compiled_or_none(ost.Lark(source, dialect="llguidance")):
            if "<" in source or "max_tokens" in source:  # a walk is by bytes, and a token is none
                mask(compiled.matcher(), VOCABULARY)
                return
            free = BACKEND.compile(ost.Lark(source, dialect="llguidance", lexer="complete"))
            for text in sentences(compiled, random.Random(source)):
                assert fits(free, text), text


def indentation(data):
    """Only the walks: the lexer in front of Lark's indenter commits to one terminal, and ours does not."""
    source = data.decode(errors="ignore")
    with within_reach():
        if compiled := compiled_or_none(ost.Lark(source, indent=True)):
            list(sentences(compiled, random.Random(source)))


def schema(data):
    with within_reach():
        try:
            constraint = ost.JsonSchema(data, key_order="any" if len(data) % 2 else "schema")
        except ost.ConstraintError:
            return
        if not (compiled := compiled_or_none(constraint)):
            return
        is_standard = not BEYOND_JSONSCHEMA.search(constraint.text) and "taken " not in "".join(
            compiled.notes
        )
        rng = random.Random(data)
        for text in with_near_misses(sentences(compiled, rng), '"[]{},:-.1', rng):
            if fits(compiled, text) and is_standard:
                value = load(text)
                with asking_an_oracle(), ecma_patterns():
                    is_valid = validator_for(load(constraint.text)).is_valid(value)
                assert is_valid, text


def skeleton(data):
    """The oracle of the schema reader in C++ is the one in Python."""
    with within_reach(), suppress(ost.ConstraintError):
        READERS.check(ost.JsonSchema(data, key_order=KEY_ORDERS[len(data) % 3]), steps=30)


def saved_file(data):
    """The data is a header, a line break and the tables. The rest of the file is made to fit."""
    header, _, tables = data.partition(b"\n")
    header = header.replace(b"THIS", saved.build_name().encode())
    content = saved._START.pack(saved._MAGIC, 1, len(header)) + header + zlib.compress(tables)
    for file in (data, content + hashlib.sha256(content).digest()):
        with suppress(ost.SavedGrammarError, ost.ConstraintError, ost.MatcherError):
            compiled = BACKEND._compiler.decode(file, "the file")
            mask(compiled.matcher(), VOCABULARY)
            compiled._encode()


TARGETS = {
    target.__name__: target
    for target in (regex, pattern, gbnf, lark, llguidance, indentation, schema, skeleton, saved_file)
}
