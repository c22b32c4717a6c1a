"""Renders and encodes several video files in one pass over their source."""

from collections.abc import Mapping
from contextlib import ExitStack

from vosflow.outputs.exporters.base import RenderedVideo, VideoExport
from vosflow.outputs.video_encoder import open_video_writer
from vosflow.utils.concurrency import map_ordered, prefetch_items


def write_rendered_videos(export: VideoExport, input_keys: Mapping[RenderedVideo, str]) -> None:
    """Write each video with the source's timing and audio, unless it exists for its input key."""
    manifest, source = export.manifest, export.sequence.video
    videos = [
        video for video, key in input_keys.items() if not (key and manifest.reuse(video.name, key))
    ]
    if not videos:
        return
    from vosflow.outputs.yuv_frames import is_video_file, read_source_frames

    audio_source = source.path if is_video_file(source) else None
    with ExitStack() as stack:
        writers = []
        for video in videos:
            path = stack.enter_context(manifest.open_output(video.name, input_keys[video]))
            writer = open_video_writer(
                path, source.times, video.shape, video.video_format, audio_source
            )
            writers.append(stack.enter_context(writer))
        rendered = map_ordered(
            lambda item: [video.render_frame(*item) for video in videos],
            enumerate(read_source_frames(source)),
        )
        for frames in stack.enter_context(prefetch_items(rendered, 1)):
            for write_frame, frame in zip(writers, frames, strict=True):
                write_frame(frame)
