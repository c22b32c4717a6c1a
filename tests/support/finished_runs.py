"""A run's directory with known events, written in-process without any network."""

from dataclasses import fields

from support.synthetic_data import generate_scene, write_frame_directory
from vosflow.config.merging import load_settings
from vosflow.data.ground_truth import GroundTruth
from vosflow.evaluation.scoring import score_video
from vosflow.outputs.report.candidates import CandidateTables
from vosflow.outputs.run_outputs import write_run_outputs
from vosflow.outputs.video_outputs import export_video
from vosflow.planning.input_index import read_inputs
from vosflow.structures import box_ops, rle
from vosflow.structures.schemas import Detections, SelectionResults, Tracks

FRAME_COUNT = 16
OCCLUDED_FRAMES = range(4, 7)  # of object 2, whose only candidate has REJECTED_SCORE there
LOW_CONFIDENCE_FRAMES = range(11, 13)  # of object 1
REJECTED_SCORE = 0.31
DEVICE_NAME = "Test GPU"


def write_source(directory, seed=0):
    write_frame_directory(directory, directory.with_name("truth"), FRAME_COUNT, seed)
    return directory


def get_clicks(names=("disc", "square")):
    boxes = [14, 14, 47, 47], [90, 56, 118, 84]
    return [{"object": name, "box": box} for name, box in zip(names, boxes, strict=True)]


def build_tables(frame_count, has_events=True):
    """Return the Tracks and the CandidateTables of `generate_scene`."""
    rows = []
    for frame in range(frame_count):
        for object_id in 1, 2:
            mask = generate_scene(frame)[1] == object_id
            is_rejected = has_events and object_id == 2 and frame in OCCLUDED_FRAMES
            is_low = has_events and object_id == 1 and frame in LOW_CONFIDENCE_FRAMES
            rows.append(
                {
                    "object": object_id,
                    "assigned": 0 if is_rejected else object_id,
                    "frame": frame,
                    "mask": rle.encode(mask),
                    "box": box_ops.mask_to_box(mask),
                    "score": REJECTED_SCORE if is_rejected else 0.95,
                    "confidence": 0.25 if is_low else 0.9,
                    "final": 0.92,
                    "verdict": "score too low" if is_rejected else "chosen",
                }
            )
    masks, selection = (
        table_type(
            **{
                column.name: [row.get(column.name, 0) for row in rows]
                for column in fields(table_type)
            }
        )
        for table_type in (Detections, SelectionResults)
    )
    tracks = Tracks.from_rows(row for row in rows if row["assigned"])
    return tracks, CandidateTables(masks, selection)


def write_finished_run(raw_config, has_events=True, errors=None):
    """Export every video of the config's input, and return the run's settings."""
    settings = load_settings(raw_config)
    sequences = list(read_inputs(settings).sequences.values())
    for sequence in sequences:
        tracks, candidates = build_tables(len(sequence.video), has_events)
        result, metrics = sequence.build_result(tracks), None
        if sequence.ground_truth_hash:
            metrics = score_video(GroundTruth(sequence.source), result.frame_names, result.labels)
        run_directory = settings.out / settings.name
        export_video(
            sequence, result, settings.outputs, run_directory, metrics, candidates=candidates
        )
    devices = {"detections": [DEVICE_NAME], "masks": [DEVICE_NAME]}
    seconds = dict.fromkeys(devices, 1.5)
    names = [sequence.name for sequence in sequences]
    write_run_outputs(settings, names, errors or {}, seconds, devices)
    return settings
