"""The tokenizers, constraints and texts to measure on."""

import json
import lzma
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

_KIND_OF_SUFFIX = {".json": "json_schema", ".lark": "lark", ".gbnf": "gbnf", ".regex": "regex"}


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    source: str
    valid: Sequence[str]
    invalid: Sequence[str] = ()


def read_cases(first: Path, texts: Sequence[Path]) -> Iterator[Case]:
    """From a MaskBench folder, a JSON Lines file of cases, or one constraint and its texts."""
    if first.is_dir():
        folder = next(path for path in (first / "maskbench/data", first / "data", first) if path.is_dir())
        yield from map(_maskbench_case, sorted(folder.glob("*.json")))
    elif ".jsonl" in first.suffixes:
        with lzma.open(first) if first.suffix == ".xz" else first.open("rb") as lines:
            for line in map(json.loads, lines):
                source = line["constraint"]
                source = json.dumps(source) if line["kind"] == "json_schema" else source
                yield Case(line["id"], line["kind"], source, line["accept"], line.get("reject", ()))
    elif first.suffix in _KIND_OF_SUFFIX and texts:
        source, *valid = (path.read_text(encoding="utf-8").removesuffix("\n") for path in (first, *texts))
        kind = _KIND_OF_SUFFIX[first.suffix]
        yield Case(first.name, kind, source if kind == "regex" else source + "\n", valid)
    else:
        raise SystemExit(
            f"{first}: expected a folder, .jsonl, or one of {', '.join(_KIND_OF_SUFFIX)} with texts"
        )


def _maskbench_case(path: Path) -> Case:
    entry = json.loads(path.read_bytes())
    texts: dict[bool, list[str]] = {True: [], False: []}
    for test in entry.get("tests", ()):
        texts[test["valid"]].append(json.dumps(test["data"], ensure_ascii=False))
    return Case(path.stem, "json_schema", json.dumps(entry["schema"]), texts[True], texts[False])


def load_tokenizer(name: str) -> Any:
    """From the Hugging Face hub or a folder. "llama3" (128k) and "llama4" (200k) need no account."""
    from transformers import AutoTokenizer

    if name not in ("llama3", "llama4"):
        return AutoTokenizer.from_pretrained(name)
    folder = user_cache_path("outlines-structured") / "benchmarks" / name
    if not (folder / "tokenizer.json").exists():
        _convert_llama_tokenizer(name).save_pretrained(folder)
    return AutoTokenizer.from_pretrained(folder)


def _convert_llama_tokenizer(name: str) -> Any:
    transformers = import_module("transformers")
    conversion = import_module("transformers.convert_slow_tokenizer")
    original = import_module(f"llama_models.{name}.tokenizer").Tokenizer.get_instance()
    converted = conversion.TikTokenConverter(
        str(files(f"llama_models.{name}") / "tokenizer.model"),
        pattern=original.model._pat_str,
        extra_special_tokens=list(original.special_tokens),
    ).converted()
    return transformers.TokenizersBackend(tokenizer_object=converted, eos_token="<|end_of_text|>")
