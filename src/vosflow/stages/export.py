"""The `export` stage: tracks → each video's masks, overlay, tables and exports."""

from pathlib import Path

from vosflow.config.outputs import OutputSettings
from vosflow.data.sequences import VideoSequence
from vosflow.outputs.report.candidates import CandidateTables
from vosflow.outputs.video_outputs import export_video
from vosflow.storage.adaptation_arrays import FIGURE_DATASET
from vosflow.storage.shard_reader import VideoGroup
from vosflow.structures.schemas import Detections, FrameMetrics, SelectionResults, Tracks


def run_export(
    sequence: VideoSequence,
    settings: OutputSettings,
    run_directory: Path,
    tracks: VideoGroup,
    masks: VideoGroup | None,
    scores: VideoGroup | None,
    input_key: str,
) -> list[Path]:
    """Write one video's files, and return their paths. OnAVOS has no `masks`.

    `input_key` hashes the code and all inputs but `settings`; if it is empty, no file is reused.
    """
    result = sequence.build_result(tracks.read_table(Tracks))
    metrics = scores.read_table(FrameMetrics) if scores else None
    candidates = None
    if masks:
        candidates = CandidateTables(
            masks.read_table(Detections), tracks.read_table(SelectionResults)
        )
    figure = tracks.read_bytes(FIGURE_DATASET)
    return export_video(
        sequence, result, settings, run_directory, metrics, figure, candidates, input_key
    )
