"""Directories, stacks and video files give the frames that a viewer shows."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from support.synthetic_data import generate_scene, save_image, write_video_file

from vosflow.data import image_reader, limits, video_decoder
from vosflow.data.video_reader import open_video
from vosflow.errors import VosflowError

IMAGE = generate_scene(0)[0]
GRAY = IMAGE[..., 0]
GRAY_STACK = np.stack([generate_scene(index)[0][..., 0] for index in range(6)])
CODECS = {
    "a.mp4": "libx264",
    "a.MOV": "libx264",
    "a.mkv": "libx264",
    "a.webm": "libvpx",
    "a.avi": "mpeg4",
    "b.avi": "libx264",
}
STREAM_CODECS = {
    "a.ts": "libx264",
    "b.ts": "mpeg2video",
    "a.mpg": "mpeg2video",
    "a.h264": "libx264",
}


def generate_numbered_frames(frame_count):
    """Two gray bands encode each frame's number."""
    return [
        np.repeat(np.uint8([n // 20 * 12, n % 20 * 12]), 16 * 32 * 3).reshape(32, 32, 3)
        for n in range(frame_count)
    ]


def decode_number(image):
    return round(image[4].mean() / 12) * 20 + round(image[-4].mean() / 12)


def read_all(path):
    video = open_video(path)
    frames = np.stack(list(video.read(range(len(video)))))
    assert frames.shape[1:3] == video.shape
    return frames


def compute_error(actual, expected):
    return np.abs(actual - expected.astype(float)).mean()


def encode_frames(path, frames, codec="libx264", pixel_format="yuv420p", configure=None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25)
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = (
            frames[0].width,
            frames[0].height,
            pixel_format,
        )
        if configure:
            configure(stream)
        for frame in [*frames, None]:
            container.mux(stream.encode(frame))
    return path


def test_directory_is_read_in_numeric_order_without_other_files(tmp_path):
    for name in "Frame10.PNG", "frame2.bmp", "FRAME001.tif", "frame003.jpeg", "mask.png":
        save_image(tmp_path / name, IMAGE)
    for name in "._frame2.bmp", "Thumbs.db", ".DS_Store":
        (tmp_path / name).write_text("x")
    video = open_video(tmp_path)
    assert video.names == ["FRAME001", "frame2", "frame003", "Frame10"]
    assert video.notes == ["not read as frames: mask.png"]
    assert open_video(tmp_path, slice(1, None, 2), fps=2).times == [0.5, 4.5]


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_pixel_formats(tmp_path, suffix):
    save_image(tmp_path / f"0.{suffix}", GRAY)
    save_image(tmp_path / f"1.{suffix}", np.uint16(GRAY) * 257)
    save_image(tmp_path / f"2.{suffix}", np.dstack([GRAY] * 3 + [np.full_like(GRAY, 255)]))
    Image.fromarray(GRAY).convert("P").save(tmp_path / f"3.{suffix}")
    assert np.array_equal(read_all(tmp_path), [np.dstack([GRAY] * 3)] * 4)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, suffix, orientation):
    image = Image.fromarray(IMAGE)
    image.getexif()[274] = orientation
    save_image(tmp_path / f"0.{suffix}", IMAGE, exif=image.getexif())
    assert np.array_equal(read_all(tmp_path)[0], ImageOps.exif_transpose(image))


@pytest.mark.parametrize(
    "encoding", ["tif", "png", "rgb.png", "stack.tif", "stack.npy", "video.mkv"]
)
@pytest.mark.parametrize(("gain", "offset"), [(257, 0), (16, 0), (4, 0), (1, 7680)])
def test_16_bit_frames_share_one_intensity_scale(tmp_path, encoding, gain, offset):
    source = np.stack([GRAY, GRAY // 2])
    samples = source.astype(np.uint16) * gain + offset
    samples[0, 0, 0] = 65000
    path = tmp_path / encoding
    if encoding == "stack.tif":
        tifffile.imwrite(path, samples)
    elif encoding == "stack.npy":
        np.save(path, samples)
    elif encoding == "video.mkv":
        frames = [av.VideoFrame.from_ndarray(frame, format="gray16le") for frame in samples]
        encode_frames(path, frames, "ffv1", "gray16le")
    else:
        path.mkdir()
        for index, frame in enumerate(samples):
            pixels = np.dstack([frame] * 3) if encoding == "rgb.png" else frame
            cv2.imwrite(path / f"{index}.{encoding}", pixels)
    actual = read_all(path)[:, 1:, :, 0]
    assert len(np.unique(actual)) >= 0.9 * len(np.unique(source))
    assert np.corrcoef(actual.ravel(), source[:, 1:].ravel())[0, 1] > 0.999
    assert np.array_equal(open_video(path, slice(1, None)).read_frame(0)[1:, :, 0], actual[1])


@pytest.mark.parametrize(("name", "write"), [("0.tif", tifffile.imwrite), ("0.npy", np.save)])
def test_float_frames(tmp_path, name, write):
    write(tmp_path / name, np.float32(GRAY) / 255)
    assert np.array_equal(read_all(tmp_path)[0, ..., 0], GRAY)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "lzw"},
        {"imagej": True},
        {"imagej": True, "metadata": {"axes": "ZYX"}},
        {"imagej": True, "metadata": {"axes": "TYX"}, "truncate": True},
        {"ome": True, "metadata": {"axes": "TYX"}},
        {"bigtiff": True, "byteorder": ">"},
    ],
)
def test_multi_page_tiff(tmp_path, options):
    tifffile.imwrite(tmp_path / "stack.tif", GRAY_STACK, **options)
    assert np.array_equal(read_all(tmp_path / "stack.tif")[..., 1], GRAY_STACK)
    video = open_video(tmp_path / "stack.tif", slice(1, None, 2))
    assert video.names == ["00001", "00003", "00005"]
    assert np.array_equal(np.stack(list(video.read([2, 0])))[..., 0], GRAY_STACK[[5, 1]])


def test_tiff_channels_depth_and_appended_pages(tmp_path):
    path, colors = tmp_path / "stack.tif", np.stack([IMAGE, IMAGE[::-1]])
    for image in colors:
        tifffile.imwrite(path, image, append=True)
    assert np.array_equal(read_all(path), colors)
    tifffile.imwrite(path, np.moveaxis(colors, 3, 1), imagej=True, metadata={"axes": "TCYX"})
    assert np.array_equal(read_all(path), colors)
    volumes = GRAY_STACK.reshape(3, 2, *GRAY.shape)
    tifffile.imwrite(path, volumes, imagej=True, metadata={"axes": "TZYX"})
    assert np.array_equal(read_all(path)[..., 0], volumes.max(axis=1))
    tifffile.imwrite(path, 255 - GRAY_STACK, photometric="miniswhite")
    assert np.array_equal(read_all(path)[..., 0], GRAY_STACK)
    path.write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(VosflowError, match=r"stack\.tif: "):
        open_video(path)


def test_invalid_directories(tmp_path):
    with pytest.raises(VosflowError, match="holds no frames"):
        open_video(tmp_path)
    for name in "abc":
        save_image(tmp_path / f"{name}.jpg", IMAGE[:50] if name == "a" else IMAGE)
    with pytest.raises(VosflowError, match=r"a\.jpg: is 128×50, but other frames are 128×96"):
        open_video(tmp_path)
    (tmp_path / "a.jpg").write_bytes((tmp_path / "b.jpg").read_bytes()[:-300])
    with pytest.raises(VosflowError, match=r"a\.jpg: cannot be read"):
        open_video(tmp_path).read_frame(0)
    tifffile.imwrite(tmp_path / "e.tif", GRAY_STACK)
    with pytest.raises(VosflowError, match=r"e\.tif: holds 6 frames"):
        open_video(tmp_path)
    Image.new("1", (9000, 9000)).save(tmp_path / "d.png")
    with pytest.raises(VosflowError, match="over the limit"):
        open_video(tmp_path)


def test_too_many_frames_are_refused_before_sorting(tmp_path, monkeypatch):
    for module in limits, image_reader:
        monkeypatch.setattr(module, "MAX_FRAMES", 3)
    for index in range(4):
        (tmp_path / f"{index}.jpg").touch()
    with pytest.raises(VosflowError, match="over the limit of 3 frames"):
        image_reader.list_file_names(tmp_path)


@pytest.mark.parametrize("name", CODECS | STREAM_CODECS)
def test_random_access(tmp_path, name):
    rate, codec = Fraction(30000, 1001), (CODECS | STREAM_CODECS)[name]
    path = tmp_path / f"it's {{日本}}: {name}"
    video = open_video(write_video_file(path, generate_numbered_frames(300), codec, rate))
    assert (len(video), video.names[-1]) == (300, "00299")
    assert video.times == pytest.approx([float(n / rate) for n in range(300)], abs=1e-3)
    for indices in [0, 1, 5, 130, 131, 299], range(299, 260, -1), *([n] for n in range(0, 300, 7)):
        assert list(map(decode_number, video.read(indices))) == list(indices)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_seeking_skips_earlier_frames(tmp_path, monkeypatch, name):
    video = open_video(write_video_file(tmp_path / name, generate_numbered_frames(300)))
    decode_stream, decoded = video_decoder._decode_stream, []

    def count_frames(*arguments):
        for frame in decode_stream(*arguments):
            decoded.append(frame.pts)
            yield frame

    monkeypatch.setattr(video_decoder, "_decode_stream", count_frames)
    assert decode_number(video.read_frame(290)) == 290
    assert len(decoded) < 100


@pytest.mark.parametrize("name", CODECS)
def test_truncated_file_is_refused(tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 255, (40, 48, 48, 3), np.uint8)
    options = {"movflags": "faststart"} if "mp4" in name else {}
    path = write_video_file(tmp_path / name, noise, CODECS[name], options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(VosflowError, match=rf"{name}: .*(truncated|damaged)"):
        open_video(path)


@pytest.mark.parametrize(
    ("name", "video_codec", "audio_codec"),
    [
        ("a.mp4", "libx264", "aac"),
        ("a.mkv", "libx264", "aac"),
        ("a.flv", "libx264", "aac"),
        ("a.ts", "libx264", "aac"),
        ("a.wmv", "wmv2", "wmav2"),
        ("a.avi", "mpeg4", "mp2"),
        ("a.mpg", "mpeg2video", "mp2"),
    ],
)
def test_audio_may_outlast_the_video(tmp_path, name, video_codec, audio_codec):
    with av.open(str(tmp_path / name), "w") as container:
        video = container.add_stream(video_codec, 25)
        video.codec_context.width = video.codec_context.height = 32
        audio = container.add_stream(audio_codec, 32000)
        audio.codec_context.layout, audio.codec_context.bit_rate = "mono", 64000
        for image in generate_numbered_frames(10):
            container.mux(video.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(video.encode())
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 64000), np.int16), "s16", "mono")
        silence.sample_rate, silence.pts = 32000, 0
        container.mux(audio.encode(silence) + audio.encode())
    assert len(open_video(tmp_path / name)) == 10


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [("a.avi", "mjpeg", "yuvj420p"), ("a.mp4", "libx264", "yuv420p"), ("a.mov", "png", "rgb24")],
)
def test_error_names_the_damaged_frame(tmp_path, name, codec, pixel_format):
    images = [generate_scene(index)[0] for index in range(8)]
    frames = [av.VideoFrame.from_ndarray(image, format="rgb24") for image in images]
    path = encode_frames(tmp_path / name, frames, codec, pixel_format)
    with av.open(path) as container:
        packets = sorted((p.pts, bytes(p)) for p in container.demux(video=0) if p.size)
    path.write_bytes(path.read_bytes().replace(packets[4][1], bytes(len(packets[4][1]))))
    with pytest.raises(VosflowError, match=f"{name}: frame 4 is damaged"):
        open_video(path)


def test_variable_frame_rate_and_selection(tmp_path):
    path = write_video_file(
        tmp_path / "v.mp4", generate_numbered_frames(5), stamps=[0, 1, 2, 7, 20]
    )
    video = open_video(path, slice(1, None, 2))
    assert (video.names, video.times) == (["00001", "00003"], pytest.approx([1 / 25, 7 / 25]))
    assert decode_number(video.read_frame(1)) == 3


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("vflip", [False, True])
def test_display_matrix(tmp_path, degrees, hflip, vflip):
    """The matrix rotates counterclockwise, and then flips."""
    path = encode_frames(
        tmp_path / "v.mp4",
        [av.VideoFrame.from_ndarray(IMAGE, format="rgb24")],
        configure=lambda stream: stream.set_display_rotation(degrees, hflip, vflip),
    )
    expected = np.rot90(IMAGE, degrees // 90)[:: -1 if vflip else 1, :: -1 if hflip else 1]
    assert compute_error(read_all(path)[0], expected) < 6


def test_container_cropping(tmp_path):
    path = write_video_file(tmp_path / "v.mov", [IMAGE] * 2)
    data = bytearray(path.read_bytes())
    # A clean aperture of 100×80 pixels, whose center is 4 pixels right of the frame's.
    aperture = struct.pack(">I4s8i", 40, b"clap", 100, 1, 80, 1, 4, 1, 0, 1)
    position = data.rindex(b"avcC") - 4
    for parent in b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1":
        offset = data.rindex(parent, 0, position) - 4
        struct.pack_into(">I", data, offset, struct.unpack_from(">I", data, offset)[0] + 40)
    path.write_bytes(data[:position] + aperture + data[position:])
    assert compute_error(read_all(path)[0], IMAGE[8:88, 18:118]) < 6


@pytest.mark.parametrize("transfer", ["pq", "hlg"])
def test_hdr_is_tone_mapped(tmp_path, transfer):
    """An SDR image is mapped to HDR as ITU-R BT.2408 says, with white at 203 nits."""
    bt709_to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
    nits = 203 * (IMAGE / 255) ** 2.4 @ np.transpose(bt709_to_bt2020)
    if transfer == "pq":
        power = (nits / 10_000) ** 0.1593
        signal = ((0.8359 + 18.8516 * power) / (1 + 18.6875 * power)) ** 78.8438
    else:
        luminance = nits @ [0.2627, 0.678, 0.0593] / 1000
        scene = nits / 1000 * luminance[..., None] ** (-0.2 / 1.2)
        logarithmic = 0.17883 * np.log(np.maximum(12 * scene - 0.28467, 1e-9)) + 0.55991
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithmic)
    frame = av.VideoFrame.from_ndarray(np.uint16(signal * 65535), format="rgb48le")
    frame = frame.reformat(format="yuv444p10le", dst_colorspace="bt2020", dst_color_range=1)

    def tag_stream(stream):
        for target in stream.codec_context, frame:
            target.color_trc = {"pq": 16, "hlg": 18}[transfer]
            target.color_primaries, target.colorspace, target.color_range = 9, 9, 1

    path = encode_frames(tmp_path / "v.mkv", [frame], "ffv1", "yuv444p10le", tag_stream)
    assert compute_error(read_all(path)[0], IMAGE) < 2


def test_playlist_is_not_followed(tmp_path):
    write_video_file(tmp_path / "private.mp4", generate_numbered_frames(2))
    playlist = f"ffconcat version 1.0\noption safe 0\nfile {tmp_path / 'private.mp4'}\n"
    (tmp_path / "v.mp4").write_text(playlist)
    with pytest.raises(VosflowError):
        open_video(tmp_path / "v.mp4")
