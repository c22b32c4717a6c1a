"""The MOTS text format: a line of frame, id, class, height, width and RLE for each mask."""

from vosflow.data.file_names import parse_frame_numbers
from vosflow.data.video_reader import VideoReader
from vosflow.outputs.exporters.base import VideoExport, get_class_names

# TrackEval scores cars as class 1 and pedestrians as class 2, and no others.
CLASS_IDS = {"pedestrian": 2, "person": 2}
DEFAULT_CLASS_ID = 1
# The benchmarks' frame names have six digits. A longer number is a timestamp.
MAX_FRAME_NUMBER = 999_999


def write_mots(export: VideoExport) -> None:
    sequence, result = export.sequence, export.result
    height, width = result.shape
    frame_numbers = get_frame_numbers(sequence.video)
    class_ids = {
        object_id: CLASS_IDS.get(name.lower(), DEFAULT_CLASS_ID)
        for object_id, name in get_class_names(result.objects, sequence.classes).items()
    }
    with (
        export.manifest.open_output(f"exports/mots/{sequence.name}.txt") as path,
        path.open("w", encoding="ascii") as file,
    ):
        for frame in sequence.output_frames:
            visible = result.get_frame_tracks(frame)
            for object_id, counts in zip(visible.object.tolist(), visible.mask, strict=True):
                class_id = class_ids[object_id]
                track_id = 1000 * class_id + object_id
                file.write(
                    f"{frame_numbers[frame]} {track_id} {class_id} {height} {width} {counts}\n"
                )


def get_frame_numbers(video: VideoReader) -> list[int]:
    """Return the number in each frame's file name or, if there is none, its position from 1.

    MOTSChallenge counts from 1 and KITTI MOTS from 0, and both name each image by its number.
    """
    numbers = parse_frame_numbers(video.source_names) if video.files else None
    if numbers is None or numbers[-1] > MAX_FRAME_NUMBER:
        return [position + 1 for position in video.numbers]
    return [numbers[position] for position in video.numbers]
