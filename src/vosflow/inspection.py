"""`vosflow inspect`: a stage's intermediate results, drawn on the source frames."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image as PillowImage

from vosflow.data.frame_resolution import resolve_frame
from vosflow.data.sequences import VideoSequence
from vosflow.errors import VosflowError
from vosflow.outputs.stage_visualization import (
    LabeledMask,
    draw_flow,
    draw_label,
    draw_labeled_masks,
)
from vosflow.outputs.summary import resolve_video_name
from vosflow.outputs.video_encoder import write_video
from vosflow.outputs.video_record import read_record
from vosflow.outputs.visualization import compute_display_size, resize_for_display
from vosflow.stage_tables import read_stage_columns
from vosflow.storage.cache_lookup import open_stage_group, read_cached_sequence
from vosflow.storage.frame_arrays import open_flow
from vosflow.structures.table import group_rows
from vosflow.structures.types import Array, Image, Shape
from vosflow.utils.atomic_write import atomic_write

INSPECTABLE_STAGES = "prompts", "flow", "detections", "masks", "tracklets", "selection", "tracks"
MIN_IMAGE_SIZE, MAX_IMAGE_SIZE = 640, 1280  # of the long side, so that labels are legible

type FrameRenderer = Callable[[int, Image], Image]


def inspect_stage(
    run_directory: Path,
    stage: str,
    video: str | None = None,
    frame: str | None = None,
    output: Path | None = None,
) -> Path:
    """Draw a stage on every frame as an MP4, or on one frame as a PNG, and return the file's path.

    `frame` is a frame's name or number, as in a prompts file. `output` is replaced if it exists;
    the default is a new file under inspect/ in the run's directory.
    """
    if stage not in INSPECTABLE_STAGES:
        raise VosflowError(f"cannot draw {stage}; expected one of {', '.join(INSPECTABLE_STAGES)}")
    suffix = ".mp4" if frame is None else ".png"
    if output and output.suffix.lower() != suffix:
        raise VosflowError(f"{output}: expected an .mp4 file, or a .png file with --frame")
    video = resolve_video_name(run_directory, video)
    sequence = read_cached_sequence(run_directory, video)
    record = read_record(run_directory, video)
    if record and record.open_video() is None:
        raise VosflowError(f"{sequence.video.path}: has moved or changed since the run")
    names = sequence.video.names
    frames = list(range(len(names)))
    if frame is not None:
        frames = [resolve_frame(frame, sequence.video, "--frame")]
    if output and output.resolve().is_relative_to(sequence.video.path.resolve()):
        raise VosflowError(f"{output}: would overwrite or add to the run's input")
    stem = f"{video}-{stage}" if frame is None else f"{video}-{stage}-{names[frames[0]]}"
    output = output or _find_unused_path(run_directory / "inspect", stem, suffix)
    shape = _compute_image_shape(sequence.video.shape)
    with _open_renderer(run_directory, stage, sequence) as render, atomic_write(output) as path:

        def render_frame(index: int, source_image: Image) -> Image:
            image = render(index, resize_for_display(source_image, shape))
            draw_label(image, f"{stage}, frame {names[index]}")
            return image

        images = map(render_frame, frames, sequence.video.read(frames))
        if frame is None:
            write_video(path, images, sequence.video.times, shape)
        else:
            PillowImage.fromarray(next(images)).save(path, "PNG")
    return output


def _find_unused_path(directory: Path, stem: str, suffix: str) -> Path:
    names = (f"{stem}{'' if number == 1 else f'-{number}'}{suffix}" for number in count(1))
    return next(directory / name for name in names if not (directory / name).exists())


def _compute_image_shape(shape: Shape) -> Shape:
    factor = -(-MIN_IMAGE_SIZE // max(shape))
    return compute_display_size((factor * shape[0], factor * shape[1]), MAX_IMAGE_SIZE)


@contextmanager
def _open_renderer(
    run_directory: Path, stage: str, sequence: VideoSequence
) -> Iterator[FrameRenderer]:
    if stage == "flow":
        with open_flow(open_stage_group(run_directory, stage, sequence.name)) as flow:
            last_frame = len(sequence.video) - 1
            yield (
                lambda frame, image: (
                    draw_flow(image, flow.to_next[frame]) if frame < last_frame else image.copy()
                )
            )
        return
    columns = read_stage_columns(run_directory, stage, sequence.name)
    rows_by_frame = group_rows(columns["frame"])

    def render_masks(frame: int, image: Image) -> Image:
        rows = rows_by_frame.get(frame, np.array([], int))
        masks = _label_masks(stage, columns, rows, sequence.objects)
        return draw_labeled_masks(image, masks, sequence.video.shape)

    yield render_masks


def _label_masks(
    stage: str, columns: Mapping[str, Array], rows: Array, names: Mapping[int, str]
) -> Iterator[LabeledMask]:
    """Describe one frame's `rows`. Each object's best, or selected, mask is filled."""
    filled_objects = set()
    for row in rows:
        object_id = color_index = int(columns["object"][row])
        label, is_filled = names[object_id], object_id not in filled_objects
        filled_objects.add(object_id)
        if stage in ("detections", "masks"):
            label += f": score {columns['score'][row]:.2f}, quality {columns['quality'][row]:.2f}"
        elif stage == "tracklets":
            color_index = int(columns["tracklet"][row]) + 1
            label = f"tracklet {columns['tracklet'][row]}"
        elif stage == "selection":
            is_filled = bool(columns["assigned"][row])
            color_index = int(columns["assigned"][row]) or object_id
            label = f"{names[color_index]}: {columns['verdict'][row]}"
        elif stage == "tracks":
            label += f": {columns['status'][row]}, {columns['confidence'][row]:.2f}"
        box = columns["box"][row] if "box" in columns else np.zeros(4)
        yield LabeledMask(columns["mask"][row], box, color_index, label, is_filled)
