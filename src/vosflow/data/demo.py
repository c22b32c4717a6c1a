"""Renders the demo video, with exact ground truth, from photographs that scikit-image ships.

They are "rocket" (SpaceX, public domain), "astronaut" (NASA, public domain), "chelsea" (Stefan van
der Walt, CC0) and "coffee" (Rachel Michetti, CC0).
"""

from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
from PIL import Image as PILImage

from vosflow.data.image_reader import read_image
from vosflow.structures.palette import PALETTE
from vosflow.structures.types import Array, Image
from vosflow.utils.atomic_write import atomic_write, write_text_atomically

FRAME_COUNT, HEIGHT, WIDTH = 24, 360, 640
# By object id, from back to front. Each keyframe is (frame index, x, y, degrees).
_TRAJECTORIES = {
    2: [
        (0, 420, 250, 0),
        (8, 460, 240, 8),
        (13, 720, 210, 20),
        (16, 720, 180, 20),
        (23, 500, 130, 0),
    ],
    1: [(0, 230, 220, -8), (8, 400, 220, 5), (23, 320, 260, -5)],
    3: [(5, -70, 100, 0), (6, 55, 100, 0), (23, 190, 110, -15)],
}


def render_demo(root: Path) -> None:
    """Write a dataset in the DAVIS layout.

    The cat passes in front of the cup, which then leaves and returns. The astronaut enters late.
    """
    background = cv2.resize(_read_photograph("rocket.jpg"), (WIDTH + 2 * FRAME_COUNT, 460))
    sprites = {
        1: _create_sprite("chelsea.png", center=(235, 150), radii=(170, 145), scale=0.45),
        2: _create_sprite("coffee.png", center=(280, 200), radii=(205, 185), scale=0.3),
        3: _create_sprite("astronaut.png", center=(225, 125), radii=(85, 110), scale=0.55),
    }
    for frame_index in range(FRAME_COUNT):
        image = background[70 : 70 + HEIGHT, 2 * frame_index : 2 * frame_index + WIDTH].copy()
        labels = np.zeros((HEIGHT, WIDTH), np.uint8)
        for object_id, trajectory in _TRAJECTORIES.items():
            keyframes, *coordinates = np.transpose(trajectory)
            x, y, degrees = (np.interp(frame_index, keyframes, values) for values in coordinates)
            sprite = sprites[object_id]
            center = np.array(sprite.shape[1::-1]) / 2
            matrix = cv2.getRotationMatrix2D(center.tolist(), degrees, 1)
            matrix[:, 2] += np.array([x, y]) - center
            warped = cv2.warpAffine(sprite, matrix, (WIDTH, HEIGHT))
            mask = warped[..., 3] > 127
            image[mask], labels[mask] = warped[mask, :3], object_id
        with atomic_write(root / f"JPEGImages/480p/demo/{frame_index:05d}.jpg") as path:
            PILImage.fromarray(image).save(path, "JPEG", quality=95)
        with atomic_write(root / f"Annotations/480p/demo/{frame_index:05d}.png") as path:
            indexed = PILImage.fromarray(labels)
            indexed.putpalette(PALETTE.tobytes())
            indexed.save(path, "PNG")
    write_text_atomically(root / "ImageSets/2017/val.txt", "demo\n")


def _read_photograph(name: str) -> Image:
    return read_image(Path(str(files("skimage") / "data" / name)))


def _create_sprite(
    name: str, center: tuple[int, int], radii: tuple[int, int], scale: float
) -> Array:
    """Cut an ellipse out of a photograph, as a (height, width, 4) RGBA image."""
    photograph = _read_photograph(name)
    alpha = np.zeros(photograph.shape[:2], np.uint8)
    cv2.ellipse(alpha, center, radii, 0, 0, 360, [255], cv2.FILLED)
    left, top, width, height = cv2.boundingRect(alpha)
    sprite = np.dstack([photograph, alpha])[top : top + height, left : left + width]
    return cv2.resize(sprite, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
