"""The options and the output that all benchmarks share."""

import argparse
import os
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path

Row = Mapping[str, str | float]


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a small sample, for a first look")
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks"), help="for tables and plots")
    return parser


def publish(folder: Path, name: str, tables: Mapping[str, Sequence[Row]]) -> None:
    """Print tables, by title, as Markdown, and save them in `name`.md."""
    lines = []
    for title, rows in tables.items():
        if rows:
            columns = list(rows[0])
            cells = [columns, ["---"] * len(columns), *([_cell(row[key]) for key in columns] for row in rows)]
            lines += [f"### {title}", "", *(f"| {' | '.join(line)} |" for line in cells), ""]
    lines.append(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("\n".join(lines))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.md").write_text("\n".join(lines), encoding="utf-8")


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.3g}"
