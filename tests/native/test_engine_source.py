"""The engine's README is true."""

import re
from pathlib import Path

ENGINE = Path(__file__).parents[2] / "backends" / "native" / "engine"
README = (ENGINE / "README.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


def test_the_examples_print_what_they_show(capsys):
    assert len(blocks("python")) == 2
    for code, shown in zip(blocks("python"), blocks("text"), strict=True):
        exec(code, {})
        assert capsys.readouterr().out.strip() == shown.strip()


def test_a_layer_includes_only_from_those_before_it():
    layers = re.findall(r"^\| `(\w+)/`", README, re.MULTILINE)
    assert sorted(layers) == sorted(path.name for path in ENGINE.iterdir() if path.is_dir())
    for source in ENGINE.glob("*/*"):
        for included in re.findall(r'#include "([^/"]*)', source.read_text(encoding="utf-8")):
            assert layers.index(included) <= layers.index(source.parent.name), source
