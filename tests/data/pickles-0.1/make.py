"""Wrote the files beside it, under release 0.1. They are never written again."""

import gzip
import io
import pickle
from pathlib import Path

import sentencepiece
import tiktoken
import tokenizers
import transformers
from outlines_structured._tokenizers.llama_cpp import _Encoder
from outlines_structured.runtimes.options import RequestError

import outlines_structured as ost

BYTES = ost.Vocabulary([bytes([byte]) for byte in range(256)], 256)
TEXTS = ["yes no maybe", "no no yes"] * 10


def byte_level():
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.train_from_iterator(TEXTS, tokenizers.trainers.BpeTrainer(special_tokens=["</s>"]))
    return tokenizer


def pieces():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_writer=model,
        vocab_size=13,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def vocabularies():
    ranks = {token: id_ for id_, token in enumerate([*BYTES.tokens[:256], b"ye", b"yes"])}
    llama_cpp = ost.Vocabulary(BYTES.tokens, 256)
    llama_cpp._encoder = _Encoder()  # all that pickling leaves of its model
    sources = {
        "plain": BYTES,
        "tokenizers": byte_level(),
        "transformers": transformers.PreTrainedTokenizerFast(tokenizer_object=byte_level(), eos_token="</s>"),
        "sentencepiece": pieces(),
        "tiktoken": tiktoken.Encoding(
            "tiny", pat_str=r"\w+|.", mergeable_ranks=ranks, special_tokens={"</s>": 258}
        ),
        "llama_cpp": llama_cpp,
    }
    return {name: ost.Vocabulary.from_tokenizer(source) for name, source in sources.items()}


def error_of(constraint):
    try:
        ost.get_backend("native", BYTES, limits=ost.Limits(source_bytes=30)).compile(constraint)
    except ost.ConstraintError as error:
        return error


constraints = [
    ost.JsonSchema({"type": "integer"}, whitespace="compact"),
    ost.JsonSchema(list[int]),
    ost.JsonObject(),
    ost.Regex("[0-9]+"),
    ost.Choice(["12", "no"]),
    ost.Lark('start: "12"', lexer="complete"),
    ost.Gbnf('root ::= "12"'),
]
backends = [ost.get_backend(name, BYTES, limits=ost.Limits(nesting=50)) for name in ("native", "auto")]
stats = ost.Stats(1, 2, 3, 4, 5)
values = {
    "constraints": constraints,
    "grammars": [
        *map(backends[0].compile, constraints),
        ost.get_backend("regex", BYTES).compile(ost.Regex("[0-9]+")),
    ],
    "backends": backends,
    "vocabularies": vocabularies(),
    "results": [
        ost.Limits(nesting=50),
        stats,
        ost.Result("[12]", "stop", stats, "hm", "[12]", constraints[1]),
    ],
    "errors": [
        error_of(ost.Regex("a(")),
        error_of(ost.JsonSchema({"type": "int"})),
        error_of(ost.Regex("a" * 40)),
        RequestError("too many", "max_tokens"),
        *(getattr(ost, name)("why") for name in ost.__all__ if name.endswith("Error")),
    ],
}
for name, value in values.items():
    (Path(__file__).parent / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(value), mtime=0))
