"""The selected objects' alpha as a luma matte, in H.264: white is opaque."""

from vosflow.outputs.exporters.base import RenderedVideo, VideoExport
from vosflow.outputs.matting import render_matte
from vosflow.outputs.video_encoder import VideoFormat

# The preset's lookahead of 30 frames would hold 700 MB at 4K.
_OPTIONS = {"preset": "fast", "crf": "10", "bf": "0", "rc-lookahead": "2"}
# A full-range matte stays solid black and white even in a program that ignores the tag.
MATTE_FORMAT = VideoFormat("mp4", "libx264", _OPTIONS, is_full_range=True)


def describe_matte_video(export: VideoExport) -> RenderedVideo:
    from av import VideoFrame

    from vosflow.outputs import yuv_frames

    result, object_ids = export.result, export.object_ids
    pixel_format = yuv_frames.select_pixel_format(result.shape)
    black = 0, yuv_frames.NEUTRAL_CHROMA, yuv_frames.NEUTRAL_CHROMA

    def render_frame(index: int, source: yuv_frames.SourceFrame) -> VideoFrame:
        frame = yuv_frames.create_frame(result.shape, pixel_format, black)
        luma = yuv_frames.get_planes(frame)[0]
        regions = list(result.decode_regions(index, object_ids).values())
        for slices, alpha in render_matte(source.image, regions, export.settings):
            luma[slices] = alpha
        return frame

    name = f"exports/matte-video/{result.video}.mp4"
    return RenderedVideo(name, MATTE_FORMAT, result.shape, render_frame)
