"""The video with every object's mask drawn on it."""

from vosflow.outputs.exporters.base import RenderedVideo, VideoExport
from vosflow.outputs.video_encoder import PREVIEW_FORMAT
from vosflow.outputs.visualization import compute_display_size, draw_regions


def describe_overlay(export: VideoExport) -> RenderedVideo:
    from av import VideoFrame

    from vosflow.outputs.yuv_frames import SourceFrame, convert_color, get_planes

    result = export.result
    shape = compute_display_size(result.shape, export.settings.overlay_side)

    def render_frame(index: int, source: SourceFrame) -> VideoFrame:
        frame, regions = source.copy_to_yuv(shape), result.decode_regions(index)
        draw_regions(get_planes(frame), regions, result.objects, result.shape, convert_color)
        return frame

    return RenderedVideo(f"overlays/{result.video}.mp4", PREVIEW_FORMAT, shape, render_frame)
