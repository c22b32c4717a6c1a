"""The selected objects on a transparent background, as ProRes 4444."""

from vosflow.outputs.exporters.base import RenderedVideo, VideoExport
from vosflow.outputs.matting import render_cutout
from vosflow.outputs.video_encoder import VideoFormat

PIXEL_FORMAT = "yuva444p10le"
TRANSPARENT_BLACK = 64, 512, 512, 0
# A fixed quantizer (4, in FFmpeg's lambda units of 118) skips the encoder's slow rate search.
_OPTIONS = {"profile": "4444", "alpha_bits": "8", "flags": "+qscale", "global_quality": "472"}
ALPHA_FORMAT = VideoFormat("mov", "prores_ks", _OPTIONS, PIXEL_FORMAT)


def describe_alpha_video(export: VideoExport) -> RenderedVideo:
    from av import VideoFrame

    from vosflow.outputs.yuv_frames import SourceFrame, convert_to_frame, create_frame, get_planes

    result, object_ids = export.result, export.object_ids

    def render_frame(index: int, source: SourceFrame) -> VideoFrame:
        frame = create_frame(result.shape, PIXEL_FORMAT, TRANSPARENT_BLACK)
        regions = list(result.decode_regions(index, object_ids).values())
        for slices, rgba in render_cutout(source.image, regions, export.settings):
            patch_planes = get_planes(convert_to_frame(rgba, PIXEL_FORMAT))
            for plane, patch in zip(get_planes(frame), patch_planes, strict=True):
                plane[slices] = patch
        return frame

    name = f"exports/alpha-video/{result.video}.mov"
    return RenderedVideo(name, ALPHA_FORMAT, result.shape, render_frame)
