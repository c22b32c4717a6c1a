"""Build videos that test identity, with exact ground truth, from a DAVIS-layout dataset.

The output is a DAVIS-layout dataset with one split for each kind, and `all`.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

FRAME_COUNT = 8
Frame = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class SourceVideos:
    frames: list[Frame]
    similar: list[Frame]
    rng: np.random.Generator


def insert_cut(source: SourceVideos) -> list[Frame]:
    """A cut to the most similar other video, and back."""
    original, half = source.frames[:FRAME_COUNT], FRAME_COUNT // 2
    inserted = [(image, np.zeros_like(labels)) for image, labels in source.similar[:half]]
    return original[:half] + inserted + original[half:]


def drop_middle_frames(source: SourceVideos) -> list[Frame]:
    """The middle of the video is missing."""
    return source.frames[: FRAME_COUNT // 2] + source.frames[-FRAME_COUNT // 2 :]


def add_occluder(source: SourceVideos) -> list[Frame]:
    """The similar video's object, enlarged, passes in front."""
    image, labels = source.similar[0]
    x, y, width, height = cv2.boundingRect(np.uint8(labels > 0))
    occluder = np.dstack([image, np.uint8(labels > 0)])[y : y + height, x : x + width]
    frames = source.frames[:FRAME_COUNT]
    for index, offset in enumerate([-0.7, -0.1, 0.1, 0.7], start=2):
        image, labels = frames[index]
        x, y, target_width, target_height = cv2.boundingRect(np.uint8(labels > 0))
        scale = 1.4 * max(target_width / width, target_height / height)
        left = x + target_width * (0.5 + offset) - scale * width / 2
        top = y + (target_height - scale * height) / 2
        warped = _warp_affine(occluder, [[scale, 0, left], [0, scale, top]], labels.shape)
        is_occluded = warped[..., 3] > 0
        frames[index] = (
            np.where(is_occluded[..., None], warped[..., :3], image),
            labels * ~is_occluded,
        )
    return frames


def add_distractor(source: SourceVideos) -> list[Frame]:
    """From the third frame, a mirrored copy stands beside the object."""
    frames = source.frames[:FRAME_COUNT]
    x, _, width, _ = cv2.boundingRect(np.uint8(frames[2][1] > 0))
    on_right = 2 * x + width < frames[2][1].shape[1]
    for index, (image, labels) in enumerate(frames[2:], start=2):
        x, _, width, _ = cv2.boundingRect(np.uint8(labels > 0))
        axis = x + width + 4 if on_right else x - 4
        cutout = np.dstack([image, np.uint8(labels > 0)])
        mirrored = _warp_affine(cutout, [[-1, 0, 2 * axis], [0, 1, 0]], labels.shape)
        frames[index] = np.where(mirrored[..., 3:] > 0, mirrored[..., :3], image), labels
    return frames


def add_camera_jitter(source: SourceVideos) -> list[Frame]:
    """The view jumps by up to a fifth of the frame, each way, on every frame."""
    frames = source.frames[:FRAME_COUNT]
    for index, (image, labels) in enumerate(frames[1:], start=1):
        down, right = np.round(source.rng.uniform(-0.2, 0.2, 2) * labels.shape)
        shift = [[1, 0, right], [0, 1, down]]
        frames[index] = (
            _warp_affine(image, shift, labels.shape),
            _warp_affine(labels, shift, labels.shape),
        )
    return frames


# For each split: its transform, and its number of videos.
KINDS: dict[str, tuple[Callable[[SourceVideos], list[Frame]], int]] = {
    "cuts": (insert_cut, 6),
    "dropped": (drop_middle_frames, 4),
    "occluders": (add_occluder, 4),
    "twin": (add_distractor, 4),
    "fast": (add_camera_jitter, 4),
}


def _warp_affine(
    pixels: np.ndarray, matrix: list[list[float]], shape: tuple[int, ...]
) -> np.ndarray:
    return cv2.warpAffine(pixels, np.float32(matrix), shape[::-1], flags=cv2.INTER_NEAREST)


def _read_video(root: Path, video: str) -> list[Frame]:
    frames = []
    for path in sorted((root / "JPEGImages/480p" / video).glob("*.jpg")):
        labels = Image.open(root / "Annotations/480p" / video / f"{path.stem}.png")
        labels = np.asarray(labels.resize((854, 480), Image.Resampling.NEAREST))
        frames.append((np.asarray(Image.open(path).resize((854, 480))), labels * (labels != 255)))
    return frames


def _find_most_similar(videos: dict[str, list[Frame]]) -> dict[str, tuple[str, float]]:
    name = "facebook/dinov2-small"
    first_frames = [frames[0][0].copy() for frames in videos.values()]
    batch = AutoImageProcessor.from_pretrained(name)(first_frames, return_tensors="pt")
    with torch.inference_mode():
        embeddings = torch.nn.functional.normalize(AutoModel.from_pretrained(name)(**batch)[1])
    similarity, nearest = (embeddings @ embeddings.T - 2 * torch.eye(len(videos))).max(1)
    names = list(videos)
    return {video: (names[nearest[i]], float(similarity[i])) for i, video in enumerate(names)}


def _write_video(
    output_directory: Path, video: str, frames: list[Frame], palette: list[int]
) -> None:
    images, annotations = (
        output_directory / kind / "480p" / video for kind in ("JPEGImages", "Annotations")
    )
    images.mkdir(parents=True, exist_ok=True)
    annotations.mkdir(parents=True, exist_ok=True)
    for index, (image, labels) in enumerate(frames):
        Image.fromarray(image).save(images / f"{index:05d}.jpg", quality=92)
        indexed = Image.fromarray(labels)
        indexed.putpalette(palette)
        indexed.save(annotations / f"{index:05d}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--split", default="val")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    names = (args.dataset / f"ImageSets/2017/{args.split}.txt").read_text().split()
    videos = {name: _read_video(args.dataset, name) for name in names}
    similar = _find_most_similar(videos)
    palette = Image.open(next(args.dataset.glob("Annotations/480p/*/*.png"))).getpalette()
    # Two objects at most, which keeps the SAM 2.1 baseline's run short.
    usable = [
        name for name in names if len(videos[name]) >= FRAME_COUNT and videos[name][0][1].max() < 3
    ]
    splits: dict[str, list[str]] = {}
    for kind, (transform, count) in KINDS.items():
        eligible = [
            name for name in usable if kind != "dropped" or len(videos[name]) >= FRAME_COUNT + 5
        ]
        if kind == "cuts":
            eligible.sort(key=lambda name: -similar[name][1])
        else:
            rng.shuffle(eligible)
        splits[kind] = [f"{kind}-{name}" for name in eligible[:count]]
        for name in eligible[:count]:
            frames = transform(SourceVideos(videos[name], videos[similar[name][0]], rng))
            _write_video(args.output_directory, f"{kind}-{name}", frames, palette)
    splits["all"] = [video for members in splits.values() for video in members]
    (args.output_directory / "ImageSets/2017").mkdir(parents=True, exist_ok=True)
    for split, members in splits.items():
        (args.output_directory / f"ImageSets/2017/{split}.txt").write_text(
            "\n".join(members) + "\n"
        )


if __name__ == "__main__":
    main()
