"""A black-and-white PNG sequence for each object, or for their union."""

import numpy as np

from vosflow.outputs.exporters.base import VideoExport
from vosflow.outputs.png_encoder import encode_png
from vosflow.utils.concurrency import map_ordered


def write_binary_masks(export: VideoExport) -> None:
    result, frames = export.result, export.sequence.output_frames
    groups = export.group_objects()

    def encode_mask(item: tuple[int, str]) -> tuple[str, bytes]:
        frame, group = item
        mask = np.zeros(result.shape, np.uint8)
        for region in result.decode_regions(frame, groups[group]).values():
            mask[region.slices] |= region.pixels * np.uint8(255)
        return f"{group}/{result.frame_names[frame]}.png", encode_png(mask)

    items = ((frame, group) for frame in frames for group in groups)
    for name, content in map_ordered(encode_mask, items):
        export.manifest.write_bytes(f"exports/binary/{result.video}/{name}", content)
