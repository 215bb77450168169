"""From a loaded tokenizer to the first mask of JSON mode, in a new process each time, less the imports."""

from statistics import median
from time import perf_counter
from typing import Any

from .engines import ENGINES, import_engine
from .inputs import load_tokenizer
from .replay import processes
from .report import Row, new_parser, publish


def seconds_to_first_mask(engine_name: str, tokenizer: Any) -> float:
    engine_class = import_engine(engine_name)
    began = perf_counter()
    engine = engine_class(tokenizer)
    engine.start(engine.compile("json_object", "")).fill()
    return perf_counter() - began


def in_new_process(engine_name: str, tokenizer: Any) -> float:
    with processes.Pool(1) as pool:
        return pool.apply(seconds_to_first_mask, (engine_name, tokenizer))


def main() -> None:
    parser = new_parser(__doc__)
    default_engines = ["native", "llguidance", "xgrammar", "xgrammar-lazy"]
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=default_engines)
    parser.add_argument("--tokenizers", nargs="+", default=["llama3", "llama4"])
    args = parser.parse_args()

    rows: list[Row] = []
    for name in args.tokenizers:
        tokenizer = load_tokenizer(name)
        rounds = [[in_new_process(e, tokenizer) for e in args.engines] for _ in range(1 if args.quick else 5)]
        seconds = [median(column) for column in zip(*rounds, strict=True)]
        rows += [
            {
                "tokenizer": name,
                "tokens": len(tokenizer),
                "engine": engine,
                "seconds": s,
                "ratio": s / seconds[0],
            }
            for engine, s in zip(args.engines, seconds, strict=True)
        ]
    publish(args.output, "startup", {"Tokenizer to first JSON-mode mask": rows})


if __name__ == "__main__":
    main()
