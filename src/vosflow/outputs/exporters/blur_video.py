"""The source with the selected objects blurred, in H.264."""

from vosflow.outputs.exporters.base import RenderedVideo, VideoExport
from vosflow.outputs.redaction import blur_objects, predict_unreliable_boxes
from vosflow.outputs.video_encoder import VideoFormat

_OPTIONS = {"preset": "veryfast", "crf": "17", "bf": "0", "rc-lookahead": "4"}
BLUR_FORMAT = VideoFormat("mp4", "libx264", _OPTIONS)


def describe_blur_video(export: VideoExport) -> RenderedVideo:
    from av import VideoFrame

    from vosflow.outputs.yuv_frames import SourceFrame, get_planes

    result, settings = export.result, export.settings
    predicted_boxes = {}
    for object_id in export.object_ids:
        absent_frames = {
            absence.frame for absence in export.sequence.absences if absence.object == object_id
        }
        predicted_boxes[object_id] = predict_unreliable_boxes(result, object_id, absent_frames)

    def render_frame(index: int, source: SourceFrame) -> VideoFrame:
        frame = source.copy_to_yuv(result.shape)
        planes = get_planes(frame)
        blur_objects(planes, result, index, predicted_boxes, settings.grow, settings.feather)
        return frame

    name = f"exports/blur-video/{result.video}.mp4"
    return RenderedVideo(name, BLUR_FORMAT, result.shape, render_frame)
