"""The Python examples of the README and the manual run, each page's in order.

An example that is followed by a block with the title "Output" must print just that.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RUN_ELSEWHERE = {"llama-cpp.md", "mlx-vlm.md"}  # one needs a model file, and the other is slow on a CPU


def examples(page):
    pattern = r'^```python\n(.*?)^```(?:\s+```text title="Output"\n(.*?)^```)?'
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUNNABLE = [page for page in PAGES if examples(page) and page.name not in RUN_ELSEWHERE]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, (example, output) in enumerate(examples(page), 1):
        exec(compile(example, f"{page.name}, example {number}", "exec"), namespace)
        printed = capsys.readouterr().out
        assert printed == (output or printed)
