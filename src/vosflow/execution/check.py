"""The command of the `check` rule: `python -m vosflow.execution.check SUMMARY OUTPUT`.

It fails if a video failed. The rule is separate because Snakemake removes a failed job's outputs.
"""

import json
import sys
from pathlib import Path

from vosflow.utils.atomic_write import write_text_atomically
from vosflow.utils.events import configure_logging, logger


def format_failures(errors: dict[str, str], finished_count: int) -> str:
    video_count = len(errors) + finished_count
    if video_count == 1:
        return "".join(errors.values())
    heading = f"{len(errors)} of {video_count} videos failed, so the run has no score:"
    return "\n".join([heading, *(f"  {name}: {error}" for name, error in sorted(errors.items()))])


def main(summary_path: Path, output_path: Path) -> int:
    configure_logging(sys.stderr)
    summary = json.loads(summary_path.read_bytes())
    finished = [
        name for name in summary.get("latest", summary)["videos"] if name not in summary["failed"]
    ]
    if summary["failed"]:
        logger.error(format_failures(summary["failed"], len(finished)))
        return 1
    if summary.get("output_errors"):
        logger.error("\n".join(summary["output_errors"]))
        return 1
    write_text_atomically(output_path, "".join(f"{name}\n" for name in finished))
    return 0


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
