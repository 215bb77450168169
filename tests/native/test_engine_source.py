"""The engine's README is true."""

import re
from pathlib import Path

ENGINE = Path(__file__).parents[2] / "backends" / "native" / "engine"
README = (ENGINE / "README.md").read_text(encoding="utf-8")


def block(language):
    return re.search(rf"```{language}\n(.*?)```", README, re.DOTALL)[1]


def test_the_example_prints_what_it_shows(capsys):
    exec(block("python"), {})
    assert capsys.readouterr().out.strip() == block("text").strip()


def test_a_layer_includes_only_from_those_before_it():
    layers = re.findall(r"^\| `(\w+)/`", README, re.MULTILINE)
    assert sorted(layers) == sorted(path.name for path in ENGINE.iterdir() if path.is_dir())
    for source in ENGINE.glob("*/*"):
        for included in re.findall(r'#include "([^/"]*)', source.read_text(encoding="utf-8")):
            assert layers.index(included) <= layers.index(source.parent.name), source
