"""Uses what one extra promises, in an environment that has nothing else: python use.py EXTRA"""

import subprocess
import sys
from importlib import import_module
from importlib.resources import files
from pathlib import Path

import numpy as np

import outlines_structured as ost

BYTES = ost.Vocabulary([bytes([byte]) for byte in range(256)], 256)


def only_digits_pass(backend, constraint):
    processor = ost.get_backend(backend, BYTES).get_logits_processor(constraint)
    masked = processor(np.array([0]), np.zeros(257, np.float32))
    assert bytes(np.flatnonzero(masked == 0).tolist()) == b"0123456789", (backend, constraint)


def none():
    assert not {"torch", "mlx"} & sys.modules.keys()
    for name in ("py.typed", "backends/native/_engine.pyi", "tensors/_kernel.pyi"):
        assert (files(ost) / name).is_file(), name
    only_digits_pass("auto", ost.JsonSchema({"type": "integer", "minimum": 0}))
    only_digits_pass("native", ost.Lark("start: INT\n%import common.INT"))
    only_digits_pass("native", ost.Gbnf(ost.to_gbnf(ost.Regex("[0-9]+"))))
    Path("schema.yaml").write_text("type: integer")
    command = [Path(sys.executable).with_name("outlines-structured"), "check", "-", "--schema", "schema.yaml"]
    codes = [subprocess.run(command, input=text, capture_output=True).returncode for text in (b"12", b"1.5")]
    assert codes == [0, 1], codes


def generate(runtime):
    model = ost.load("HuggingFaceTB/SmolLM2-135M-Instruct", runtime=runtime)
    assert model.generate("Yes?", bool, chat=False, max_tokens=5).value in (True, False)


def conformance():
    Path("test_mine.py").write_text(
        "from outlines_structured.conformance import BackendSuite\n"
        "class TestNative(BackendSuite):\n"
        "    backend = 'native'\n"
    )
    subprocess.run([sys.executable, "-m", "pytest", "--quiet", "--no-header", "test_mine.py"], check=True)


def benchmarks():
    sys.path.append("clone")
    for name in ("drafts", "masks", "processor", "scaling", "server", "startup", "throughput"):
        import_module(f"benchmarks.{name}")


def main(extra):
    none()
    match extra:
        case "pydantic":
            only_digits_pass("native", ost.JsonSchema(import_module("pydantic").NonNegativeInt))
        case "regex" | "xgrammar":
            only_digits_pass(extra, ost.Regex("[0-9]+"))
        case "transformers" | "mlx":
            generate(extra)
        case "server":  # serving takes one of the runtimes too
            import_module("uvicorn")
            import_module("outlines_structured.server.app")
        case "conformance":
            conformance()
        case "benchmarks":
            benchmarks()
        case _:
            assert extra == "none", f"there is no extra {extra!r}"


if __name__ == "__main__":
    main(sys.argv[1])
