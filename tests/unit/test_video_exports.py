"""The overlay, cutouts and finished videos, read back with PyAV and Pillow."""

import pickle
from dataclasses import replace
from fractions import Fraction
from unittest.mock import Mock

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from support.export_runner import (
    build_result,
    compute_iou,
    decode_video,
    get_scene_labels,
    run_exports,
    write_frames,
)
from support.synthetic_data import generate_scene, save_image, write_video_file

import vosflow
from vosflow.config.outputs import OutputSettings
from vosflow.data.video_reader import open_video
from vosflow.outputs.matting import paste_patches, render_cutout, render_matte
from vosflow.outputs.redaction import blur_objects, predict_unreliable_boxes
from vosflow.outputs.video_encoder import write_video
from vosflow.outputs.yuv_frames import SourceFrame, get_planes, read_source_frames

ALL_VIDEOS = {"overlay": True, "exports": ["alpha-video", "matte-video", "blur-video"]}
VIDEO_FILES = [
    "overlays/clip.mp4",
    "exports/alpha-video/clip.mov",
    "exports/matte-video/clip.mp4",
    "exports/blur-video/clip.mp4",
]


def get_regions(labels):
    return list(build_result([labels]).decode_regions(0).values())


def render_alpha(labels, **settings):
    image = np.zeros((*labels.shape, 3), np.uint8)
    patches = render_matte(image, get_regions(labels), OutputSettings(**settings))
    return paste_patches(patches, labels.shape)


def write_clip_with_audio(path, codec, sample_rate):
    """Write 20 frames at 10 fps, with a tone from 1.0 s to 1.2 s."""
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", 10, {"preset": "ultrafast"})
        video.codec_context.height, video.codec_context.width = get_scene_labels(0).shape
        audio = container.add_stream(codec, sample_rate, layout="mono")
        for index in range(20):
            container.mux(
                video.encode(av.VideoFrame.from_ndarray(generate_scene(index)[0], "rgb24"))
            )
        times = np.arange(2 * sample_rate) / sample_rate
        samples = 0.5 * np.sin(2 * np.pi * 880 * times) * (np.abs(times - 1.1) < 0.1)
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
        frame.sample_rate, frame.pts = sample_rate, 0
        container.mux([*audio.encode(frame), *audio.encode(), *video.encode()])
    return path


def measure_audio(path):
    """Return the times, from the first video frame, of the tone's start and the audio's end."""
    start_time = decode_video(path)[0][0]
    with av.open(path) as container:
        frames = list(container.decode(audio=0))
    samples = np.abs(np.concatenate([frame.to_ndarray()[0] for frame in frames]).astype(float))
    times = frames[0].time - start_time + np.arange(len(samples)) / frames[0].sample_rate
    return times[np.argmax(samples > samples.max() / 2)], times[-1]


def test_colors_are_bt709_and_tagged(tmp_path):
    green = np.full((32, 32, 3), (0, 255, 0), np.uint8)
    write_video(tmp_path / "green.mp4", [green], [0], (32, 32))
    with av.open(tmp_path / "green.mp4") as container:
        frame = next(container.decode(video=0))
    tags = frame.colorspace, frame.color_primaries, frame.color_trc, frame.color_range
    assert tags == (1, 1, 1, 1)
    # BT.601 would give 145, 54 and 34.
    assert [bytes(plane)[0] for plane in frame.planes] == pytest.approx([173, 42, 26], abs=1)


@pytest.mark.parametrize(
    ("pixel_format", "matrix", "color_range", "rotation", "is_mirrored"),
    [
        ("yuv420p", 1, 1, 0, False),
        ("yuv420p", 2, 0, 90, False),
        ("yuv420p", 6, 1, 180, False),
        ("yuvj420p", 5, 2, 270, True),
        ("yuv444p", 1, 2, 0, True),
        ("yuv420p10le", 1, 1, 270, False),
        ("yuv420p", 9, 1, 90, False),
    ],
)
def test_yuv_frame_matches_the_displayed_frame(
    tmp_path, pixel_format, matrix, color_range, rotation, is_mirrored
):
    colors = np.random.default_rng(0).integers(40, 216, (2, 3, 3), np.uint8)
    with av.open(tmp_path / "clip.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "5"}, width=192, height=128)
        codec = stream.codec_context
        codec.pix_fmt, codec.colorspace, codec.color_range = pixel_format, matrix, color_range
        stream.set_display_rotation(rotation, hflip=is_mirrored)
        frame = av.VideoFrame.from_ndarray(cv2.resize(colors, (192, 128)), "rgb24")
        container.mux([*stream.encode(frame), *stream.encode()])
    video = open_video(tmp_path / "clip.mp4")
    assert video.shape == ((192, 128) if rotation % 180 else (128, 192))
    [source] = read_source_frames(video)
    for shape in video.shape, (video.shape[0] // 2, video.shape[1] // 2), (45, 51):
        expected = SourceFrame(video.read_frame(0)).copy_to_yuv(shape)
        planes = map(get_planes, (source.copy_to_yuv(shape), expected))
        for plane, expected_plane in zip(*planes, strict=True):
            assert cv2.absdiff(plane, expected_plane).mean() < 2


def test_overlay_matches_render_frame(tmp_path):
    clip = write_video_file(tmp_path / "clip.mp4", [generate_scene(n)[0] for n in range(4)])
    run_exports(clip, tmp_path, {"overlay": True})
    result, (_, overlay) = (
        vosflow.load(tmp_path / "default"),
        decode_video(tmp_path / "default" / VIDEO_FILES[0]),
    )
    for frame, image in enumerate(overlay):
        expected = result.render_frame(frame)
        assert cv2.absdiff(image, expected).mean() < 6
        for object_id in result.objects:
            interior = cv2.erode(result.mask(frame, object_id).view(np.uint8), np.ones((9, 9)))
            assert cv2.mean(image, interior) == pytest.approx(cv2.mean(expected, interior), abs=4)


def test_consecutive_rendered_frames_share_one_decoder(tmp_path, monkeypatch):
    clip = write_video_file(tmp_path / "clip.mp4", [generate_scene(n)[0] for n in range(4)])
    run_exports(clip, tmp_path)
    result, open_container = vosflow.load(tmp_path / "default"), Mock(wraps=av.open)
    monkeypatch.setattr(av, "open", open_container)
    images = [result.render_frame(frame) for frame in range(3)]
    assert open_container.call_count == 1
    assert np.array_equal(pickle.loads(pickle.dumps(result)).render_frame(2), images[2])


def test_videos_share_one_decoder_and_are_reused(tmp_path, monkeypatch):
    clip = write_video_file(tmp_path / "clip.mp4", [generate_scene(n)[0] for n in range(2)])
    read_frames = Mock(wraps=read_source_frames)
    monkeypatch.setattr("vosflow.outputs.yuv_frames.read_source_frames", read_frames)
    for outputs, expected_count in ({}, 1), ({"stride": 2}, 1), ({"feather": 3}, 2):
        run_exports(clip, tmp_path, ALL_VIDEOS | outputs, input_key="key")
        assert read_frames.call_count == expected_count
        assert all((tmp_path / "default" / name).is_file() for name in VIDEO_FILES)


@pytest.mark.parametrize("rate", [Fraction(24000, 1001), Fraction(25), Fraction(1, 3600)], ids=str)
def test_constant_frame_rate_is_exact(tmp_path, rate):
    times = [float(frame / rate) for frame in range(5)]
    write_video(tmp_path / "clip.mp4", [generate_scene(0)[0]] * 5, times, (96, 128))
    with av.open(tmp_path / "clip.mp4") as container:
        stream = container.streams.video[0]
        assert (stream.average_rate, stream.duration * stream.time_base) == (rate, 5 / rate)


def test_videos_keep_variable_timing_and_select_objects(tmp_path):
    pts, images = [0, 1, 2, 6, 7], np.array([generate_scene(n)[0] for n in range(5)])
    clip = write_video_file(tmp_path / "clip.mp4", list(images), "libx264", 25, pts)
    run_exports(clip, tmp_path, ALL_VIDEOS | {"objects": ["m1"]})
    paths = [tmp_path / "default" / name for name in VIDEO_FILES]
    for path in paths:
        assert decode_video(path)[0] == pytest.approx(np.divide(pts, 25))
    with av.open(paths[1]) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.codec_tag) == ("prores", "ap4h")
    labels = np.array([get_scene_labels(n) for n in range(5)])
    rgba, matte = decode_video(paths[1], "rgba")[1], decode_video(paths[2])[1][..., 0]
    assert compute_iou(rgba[..., 3] > 127, labels == 1) > 0.95
    assert (np.median(rgba[labels == 1][:, 3]), rgba[labels == 2].max()) == (255, 0)
    assert np.abs(rgba[..., :3].astype(int) - images)[labels == 1].mean() < 6
    assert np.abs(matte.astype(int) - rgba[..., 3]).mean() < 0.5
    assert matte[:, 30, 34].min() >= 254
    difference = np.abs(decode_video(paths[3])[1].astype(int) - images).mean(axis=-1)
    assert difference[labels == 1].mean() > 3 * difference[labels == 2].mean()


def test_finished_videos_keep_an_odd_resolution(tmp_path):
    for frame in range(2):
        save_image(tmp_path / f"clip/{frame}.png", generate_scene(frame)[0][:95, :127])
    run_exports(tmp_path / "clip", tmp_path, ALL_VIDEOS, lambda n: get_scene_labels(n)[:95, :127])
    for name in VIDEO_FILES[1:]:
        assert decode_video(tmp_path / "default" / name)[1].shape == (2, 95, 127, 3)


@pytest.mark.parametrize(
    ("name", "codec", "sample_rate"),
    [
        ("clip.mp4", "aac", 44100),
        ("clip.ts", "aac", 48000),
        ("clip.mkv", "libopus", 48000),
        ("clip.mov", "pcm_s16le", 8000),
        ("clip.mkv", "libmp3lame", 8000),
    ],
)
@pytest.mark.parametrize("start", [0, 6])
def test_audio_stays_synchronized(tmp_path, name, codec, sample_rate, start):
    clip = write_clip_with_audio(tmp_path / name, codec, sample_rate)
    tone_time, _ = measure_audio(clip)
    run_exports(clip, tmp_path, ALL_VIDEOS, frames={"start": start, "end": 15})
    for video_file in VIDEO_FILES:
        actual_tone_time, end_time = measure_audio(tmp_path / "default" / video_file)
        assert actual_tone_time == pytest.approx(tone_time - start / 10, abs=0.01)
        assert end_time == pytest.approx(1.5 - start / 10, abs=0.15)


def test_audio_survives_a_change_of_sample_rate(tmp_path):
    clip = tmp_path / "clip.ts"
    with av.open(clip, "w") as container:
        video = container.add_stream("libx264", 10, {"preset": "ultrafast"})
        video.codec_context.height, video.codec_context.width = 32, 32
        audio = container.add_stream("mp2", 48000, layout="stereo")
        image = np.zeros((32, 32, 3), np.uint8)
        for _ in range(20):
            container.mux(video.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(video.encode())
        for second, sample_rate in enumerate((48000, 32000)):
            encoder = av.CodecContext.create("mp2", "w")
            encoder.format, encoder.layout, encoder.sample_rate = "s16", "stereo", sample_rate
            samples = np.zeros((1, 2 * 1152 * (sample_rate // 1152)), np.int16)
            frame = av.AudioFrame.from_ndarray(samples, "s16", "stereo")
            frame.sample_rate, frame.pts = sample_rate, second * sample_rate
            for packet in encoder.encode(frame):
                packet.stream = audio
                container.mux(packet)
    times = [frame / 10 for frame in range(20)]
    write_video(tmp_path / "output.mp4", [image] * 20, times, (32, 32), audio_source=clip)
    assert measure_audio(tmp_path / "output.mp4")[1] == pytest.approx(2, abs=0.15)


def test_cutouts_and_binary_masks_for_each_object_or_their_union(tmp_path):
    frames, exports = write_frames(tmp_path / "clip", 2), tmp_path / "default/exports"
    outputs, labels = {"exports": ["binary", "cutouts"]}, get_scene_labels(1)
    run_exports(frames, tmp_path, outputs | {"soft_edges": False})
    assert np.array_equal(Image.open(exports / "binary/clip/2/00001.png"), 255 * (labels == 2))
    cutout = np.array(Image.open(exports / "cutouts/clip/2/00001.png"))
    source = np.array(Image.open(frames / "00001.jpg").convert("RGBA"))
    assert np.array_equal(cutout, source * (labels == 2)[..., None])
    run_exports(frames, tmp_path, outputs | {"union": True})
    assert [path.name for path in exports.glob("*/clip/*")] == ["union"] * 2
    assert np.array_equal(Image.open(exports / "binary/clip/union/00001.png"), 255 * (labels > 0))
    cutout = np.array(Image.open(exports / "cutouts/clip/union/00001.png"))
    assert compute_iou(cutout[..., 3] > 127, labels > 0) > 0.97
    assert not cutout[cutout[..., 3] == 0].any()


@pytest.mark.parametrize("shape", [(48, 64), (47, 63)], ids=str)
def test_every_renderer_handles_thin_masks_at_the_borders(tmp_path, shape):
    random = np.random.default_rng(0)
    labels = np.zeros((40, *shape), np.uint8)
    for frame_labels in labels:
        for object_id in 1, 2:
            top, left = (random.choice([0, 1, size // 2, size - 1]) for size in shape)
            height, width = random.choice([1, 2, 3, 4, 64], 2)
            frame_labels[top : top + height, left : left + width] = object_id
    np.save(tmp_path / "clip.npy", random.integers(0, 256, (*labels.shape, 3), np.uint8))
    clicks = [{"object": key, "box": [20 * key, 0, 20 * key + 9, 9]} for key in (1, 2)]
    run_exports(tmp_path / "clip.npy", tmp_path, ALL_VIDEOS, labels.__getitem__, clicks=clicks)
    result = vosflow.load(tmp_path / "default")
    assert np.array_equal([result.labels(frame) for frame in range(len(labels))], labels)
    for name in VIDEO_FILES:
        assert len(decode_video(tmp_path / "default" / name)[0]) == len(labels)


def test_soft_edges_recover_alpha_and_remove_the_fringe():
    radii = np.hypot(*(np.mgrid[:96, :96] - 47.3))
    true_alpha = np.clip((30 - radii) / 2 + 0.5, 0, 1)[..., None]
    red, green = np.array([220, 30, 30]), np.array([20, 200, 40])
    image = np.rint(true_alpha * red + (1 - true_alpha) * green).astype(np.uint8)
    regions = get_regions((radii < 30.5).astype(np.uint8))
    errors = {}
    for soft_edges in False, True:
        cutout = paste_patches(
            render_cutout(image, regions, OutputSettings(soft_edges=soft_edges)), (96, 96, 4)
        )
        composite = cutout[..., :3] * (cutout[..., 3:] / 255)
        errors[soft_edges] = np.abs(composite - true_alpha * red).sum()
    assert errors[True] < 0.5 * errors[False]


def test_union_has_no_seam_between_touching_objects():
    labels = np.zeros((60, 100), np.uint8)
    labels[10:50, 10:30], labels[10:50, 32:60], labels[10:50, 62:90] = 1, 2, 2
    matte = render_alpha(labels)
    assert matte[30, 15:55].min() == 255
    assert matte[30, 60] < 127


@pytest.mark.parametrize("grow", [-6, 0, 9])
def test_grow_and_feather_move_and_widen_the_edge(grow):
    labels = np.zeros((100, 120), np.uint8)
    labels[:, :50] = 1
    for feather, expected_width in (0, 2), (8, 16):
        matte = render_alpha(labels, grow=grow, feather=feather)
        assert (matte == matte[0]).all()
        assert matte[0, 0] == 255
        assert np.count_nonzero(matte[0] > 127) == 50 + grow
        assert np.count_nonzero(matte[0] % 255) == expected_width


def generate_moving_square(frame_count, speed=6):
    """Return noise images and the labels of a square that moves right and oscillates vertically."""
    labels = [np.zeros((120, 240), np.uint8) for _ in range(frame_count)]
    for frame, frame_labels in enumerate(labels):
        left, top = 10 + speed * frame, 40 + round(8 * np.sin(frame / 2))
        frame_labels[top : top + 24, left : left + 24] = 1
    return np.random.default_rng(0).integers(0, 256, (120, 240, 3), np.uint8), labels


@pytest.mark.parametrize("frames", [range(8, 14), range(14, 24), range(5)], ids=str)
@pytest.mark.parametrize("failure", ["missing", "partial"])
def test_blur_covers_the_object_where_tracking_fails(frames, failure):
    image, labels = generate_moving_square(24)
    tracked = [frame_labels.copy() for frame_labels in labels]
    for frame in frames:
        tracked[frame][0 if failure == "missing" else 40 + round(8 * np.sin(frame / 2)) + 3 :] = 0
    result = build_result(tracked)
    confidence = np.where(np.isin(result.tracks.frame, frames), 0.2, 0.9)
    result = replace(result, tracks=replace(result.tracks, confidence=confidence, status=None))
    boxes = {1: predict_unreliable_boxes(result, 1)}
    for frame in range(24):
        sources = [image[..., 0], image[::2, ::2, 1], image[::2, ::2, 2]]
        planes = [source.copy() for source in sources]
        blur_objects(planes, result, frame, boxes)
        for plane, source, step in zip(planes, sources, (1, 2, 2), strict=True):
            detail = np.abs(cv2.Laplacian(plane, cv2.CV_32F))
            assert detail[labels[frame][::step, ::step] == 1].max() < 20
            if frame not in frames:
                assert np.array_equal(plane[100 // step :], source[100 // step :])


def test_blur_ends_when_the_object_leaves_or_is_declared_absent():
    _, labels = generate_moving_square(30, speed=12)
    assert predict_unreliable_boxes(build_result(labels), 1).keys() <= {20, 21}
    result = build_result(labels[:5] + [0 * labels[0]] * 5)
    assert list(predict_unreliable_boxes(result, 1)) == [5, 6, 7, 8, 9]
    assert list(predict_unreliable_boxes(result, 1, absent_frames={7})) == [5, 6]
