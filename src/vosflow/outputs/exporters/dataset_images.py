"""Writes the frames that a dataset export refers to."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath

from PIL import ExifTags, Image

from vosflow.data.video_reader import VideoReader
from vosflow.outputs.exporters.base import RunExport
from vosflow.outputs.manifest import OutputManifest
from vosflow.outputs.png_encoder import encode_png
from vosflow.outputs.video_record import VideoRecord
from vosflow.outputs.visualization import encode_jpeg
from vosflow.utils.concurrency import map_ordered

JPEG_QUALITY = 95
_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}


def get_image_name(video: VideoReader | None, frame_names: Sequence[str], frame: int) -> str:
    """Return the frame's name, with its file's suffix if that is JPEG or PNG, or else `.jpg`."""
    suffix = PurePath(video.files[frame]).suffix if video and video.files else ""
    return frame_names[frame] + (suffix if suffix.lower() in _FORMATS else ".jpg")


def write_images(
    manifest: OutputManifest,
    video: VideoReader,
    names: Mapping[int, str],
    existing_names: Mapping[int, str] | None = None,
) -> None:
    """Write the frames of `video` whose indices are the ascending keys of `names`.

    A frame in `existing_names` is copied from that file, which this run has already written.
    """
    key = video.content_hash
    frames_to_encode = []
    for frame, name in names.items():
        if manifest.reuse(name, key):
            continue
        if existing_names and frame in existing_names:
            manifest.copy_file(name, manifest.directory / existing_names[frame], key)
        elif _can_copy_file(video, frame):
            manifest.copy_file(name, video.path / video.files[frame], key)
        else:
            frames_to_encode.append(frame)
    if not frames_to_encode:
        return
    pending = [names[frame] for frame in frames_to_encode]
    contents = map_ordered(
        lambda item: (
            encode_png(item[1])
            if item[0].lower().endswith(".png")
            else encode_jpeg(item[1], JPEG_QUALITY)
        ),
        zip(pending, video.read(frames_to_encode), strict=True),
    )
    for name, content in zip(pending, contents, strict=True):
        manifest.write_bytes(name, content, key)


def write_recorded_images(export: RunExport, record: VideoRecord, names: Mapping[int, str]) -> None:
    """Like `write_images`, but keep the existing images if the source is no longer available."""
    if video := record.open_video():
        existing_names = export.image_names.setdefault(record.name, {})
        write_images(export.manifest, video, names, existing_names)
        existing_names |= names
        return
    is_kept = [export.manifest.reuse(name, record.content_hash) for name in names.values()]
    if not all(is_kept):
        export.warnings.append(
            f"The exports lack images of {record.name}, whose source is unavailable. "
            "Run that video again to add them."
        )


def _can_copy_file(video: VideoReader, frame: int) -> bool:
    """Return whether any program would decode the source file to the pixels that were tracked."""
    if not video.files or video.intensity_range is not None:
        return False
    path = video.path / video.files[frame]
    if path.suffix.lower() not in _FORMATS:
        return False
    with Image.open(path) as image:
        # Image.getexif would decode a whole PNG file.
        exif = Image.Exif()
        exif.load(image.info.get("exif", b""))
        is_upright = exif.get(ExifTags.Base.Orientation, 1) == 1
        has_format = image.format == _FORMATS[path.suffix.lower()]
        return is_upright and has_format and image.mode in ("RGB", "L")
