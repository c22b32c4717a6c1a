"""Print J&F for each split of the stress dataset, beside stock SAM 2.1 tiny's stored scores."""

import argparse
import csv
from pathlib import Path

import numpy as np

BASELINE_SCORES = Path(__file__).with_name("sam2_stress_val.csv")


def read_split_scores(path: Path) -> dict[str, float]:
    """Return the mean J&F, from 0 to 100, of each split in a scores.csv file."""
    scores: dict[str, list[float]] = {}
    for row in csv.DictReader(path.read_text().splitlines()):
        split = row["Sequence"].split("-")[0]
        scores.setdefault(split, []).append(50 * (float(row["J-Mean"]) + float(row["F-Mean"])))
    return {split: float(np.mean(values)) for split, values in scores.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "run_directories",
        nargs="+",
        type=Path,
        help="runs on the default output of generate_stress_dataset.py",
    )
    baseline = read_split_scores(BASELINE_SCORES)
    rows = {"SAM 2.1 tiny": baseline}
    for directory in parser.parse_args().run_directories:
        rows[directory.name] = read_split_scores(directory / "scores.csv")
    print(f"{'':<28}", *(f"{split:>10}" for split in baseline))
    for name, scores in rows.items():
        print(f"{name:<28}", *(f"{scores[split]:>10.1f}" for split in baseline))


if __name__ == "__main__":
    main()
