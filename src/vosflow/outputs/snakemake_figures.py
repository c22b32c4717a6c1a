"""The tables and figures that `snakemake --report` shows."""

import csv
import shutil
from collections.abc import Iterable
from html import escape
from pathlib import Path

ROW_HEIGHT, LABEL_WIDTH, BAR_WIDTH = 20, 220, 400


def collect_figures(paths: Iterable[Path], run_directory: Path, target_directory: Path) -> None:
    """Copy the tables and plots among `paths`, apart from exports, and add a chart of the scores."""
    target_directory.mkdir(parents=True, exist_ok=True)
    for path in paths:
        if path.suffix in (".csv", ".png") and not path.is_relative_to(run_directory / "exports"):
            shutil.copyfile(path, target_directory / path.name)
        if path.name == "scores.csv":
            (target_directory / "scores.svg").write_text(_draw_score_chart(path), encoding="utf-8")


def _draw_score_chart(scores_path: Path) -> str:
    """Return an SVG bar chart of a run's scores.csv, with the lowest score first."""
    with scores_path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    scores = sorted(
        (50 * (float(row["J-Mean"]) + float(row["F-Mean"])), row["Sequence"]) for row in rows
    )
    elements = [f'<text x="{LABEL_WIDTH}" y="16" font-weight="bold">J&amp;F of each object</text>']
    for index, (score, label) in enumerate(scores, 1):
        top, width = ROW_HEIGHT * index + 8, BAR_WIDTH * score / 100
        elements += [
            f'<text x="{LABEL_WIDTH - 6}" y="{top + 12}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width:.1f}" height="15" fill="#1f4e86"/>',
            f'<text x="{LABEL_WIDTH + width + 6:.1f}" y="{top + 12}">{score:.1f}</text>',
        ]
    size = f'width="{LABEL_WIDTH + BAR_WIDTH + 50}" height="{ROW_HEIGHT * (len(scores) + 2)}"'
    style = 'font-family="sans-serif" font-size="12"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>{"".join(elements)}</svg>\n'
