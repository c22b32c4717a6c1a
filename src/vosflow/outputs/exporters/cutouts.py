"""An RGBA PNG sequence for each object, or for their union."""

from vosflow.outputs.exporters.base import VideoExport
from vosflow.outputs.matting import paste_patches, render_cutout
from vosflow.outputs.png_encoder import encode_png
from vosflow.structures.types import Image
from vosflow.utils.concurrency import map_ordered


def write_cutouts(export: VideoExport) -> None:
    result, frames = export.result, export.sequence.output_frames
    groups = export.group_objects()

    def encode_cutout(item: tuple[int, Image, str]) -> tuple[str, bytes]:
        frame, image, group = item
        regions = list(result.decode_regions(frame, groups[group]).values())
        cutout = paste_patches(render_cutout(image, regions, export.settings), (*result.shape, 4))
        return f"{group}/{result.frame_names[frame]}.png", encode_png(cutout)

    images = zip(frames, export.sequence.video.read(frames), strict=True)
    items = ((frame, image, group) for frame, image in images for group in groups)
    for name, content in map_ordered(encode_cutout, items):
        export.manifest.write_bytes(f"exports/cutouts/{result.video}/{name}", content)
