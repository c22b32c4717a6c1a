"""Small generated videos and datasets with exact ground truth."""

import json

import cv2
import numpy as np
from PIL import Image

from vosflow.structures import rle
from vosflow.structures.palette import PALETTE

SHAPE = 96, 128


def generate_texture(seed, shape=SHAPE, tint=(1, 1, 1)):
    noise = np.random.default_rng(seed).uniform(40, 255, (shape[0] // 8, shape[1] // 8, 1))
    return (cv2.resize(noise, shape[::-1])[..., None] * tint).astype(np.uint8)


def generate_scene(frame, seed=0, ids=(1, 2)):
    """Return the image and labels of a red disc and a blue square that move over a gray texture."""
    image, labels = generate_texture(seed, tint=(0.5, 0.5, 0.5)), np.zeros(SHAPE, np.uint8)
    cv2.circle(labels, (30 + 2 * frame, 30), 16, [ids[0]], -1)
    for square_id in ids[1:]:
        labels[56:84, 90 - 2 * frame : 118 - 2 * frame] = square_id
    for label, tint, velocity in zip(ids, [(1, 0.2, 0.1), (0.1, 0.3, 1)], [2, -2], strict=False):
        texture = generate_texture(seed + 1, tint=tint) // 2 + np.uint8(np.array(tint) * 120)
        image[labels == label] = np.roll(texture, velocity * frame, 1)[labels == label]
    return image, labels


def save_image(path, pixels, indexed=False, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(pixels)
    if indexed:
        image.putpalette(PALETTE.tobytes())
    image.save(path, **options)
    return path


def write_frame_directory(frames, masks, length=4, seed=0, ids=(1, 2), names=None):
    for frame, name in enumerate(names or [f"{index:05d}" for index in range(length)]):
        image, labels = generate_scene(frame, seed, ids)
        save_image(frames / f"{name}.jpg", image, quality=95)
        save_image(masks / f"{name}.png", labels, indexed=True)


def write_davis(root, videos=("first",), length=4):
    for seed, video in enumerate(videos):
        write_frame_directory(
            root / "JPEGImages/480p" / video, root / "Annotations/480p" / video, length, 2 * seed
        )
    (root / "ImageSets/2017").mkdir(parents=True, exist_ok=True)
    for split in "train", "val":
        (root / f"ImageSets/2017/{split}.txt").write_text("\n".join(videos) + "\n")
    return root


def write_lvos(root, length=4, frame_ranges=None):
    """Write the `val` split, with one video whose frames are numbered 0, 5, 10 and so on."""
    names = [f"{5 * index:08d}" for index in range(length)]
    write_frame_directory(
        root / "val/JPEGImages/first", root / "val/Annotations/first", names=names
    )
    frame_ranges = frame_ranges or dict.fromkeys((1, 2), (0, 5 * length - 5))
    objects = {
        object_id: {"frame_range": {"start": f"{start:08d}", "end": f"{end:08d}"}}
        for object_id, (start, end) in frame_ranges.items()
    }
    (root / "val/val_meta.json").write_text(json.dumps({"videos": {"first": {"objects": objects}}}))
    return root


def write_vost(root, length=4):
    names = [f"frame{12 * index:05d}" for index in range(length)]
    write_frame_directory(root / "JPEGImages/first", root / "Annotations/first", names=names)
    (root / "ImageSets").mkdir()
    (root / "ImageSets/val.txt").write_text("first\n")
    return root


def write_sav(root, length=4):
    """Write one video in which every second frame is annotated, with a directory for each object."""
    for frame in range(length):
        image, labels = generate_scene(frame)
        save_image(root / f"JPEGImages_24fps/first/{frame:05d}.jpg", image)
        for index in range(2) if frame % 2 == 0 else ():
            path = root / f"Annotations_6fps/first/{index:03d}/{frame:05d}.png"
            save_image(path, np.uint8(labels == index + 1) * 255)
    (root / "sav_val.txt").write_text("first\n")
    return root


def write_coco(directory, count=3):
    images, annotations = [], []
    for index in range(count):
        image, labels = generate_scene(index, index)
        save_image(directory / f"{index}.jpg", image)
        images.append(
            {"id": index, "file_name": f"{index}.jpg", "height": SHAPE[0], "width": SHAPE[1]}
        )
        for label in 1, 2:
            segmentation = rle.to_coco(rle.encode(labels == label), SHAPE)
            annotations.append(
                {"id": len(annotations), "image_id": index, "segmentation": segmentation}
            )
    path = directory / "instances.json"
    path.write_text(json.dumps({"images": images, "annotations": annotations}))
    return path


def read_masks(directory):
    paths = sorted(directory.rglob("*.png"))
    return {str(path.relative_to(directory)): np.array(Image.open(path)) for path in paths}


def are_masks_equal(first, second):
    assert first
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


def write_video_file(path, images, codec="libx264", rate=25, stamps=None, degrees=0, options=None):
    """Encode RGB `images`. `stamps` are their timestamps, in frame periods."""
    import av

    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate, {"g": "25", "crf": "10", "b": "2M"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        if degrees:
            stream.set_display_rotation(degrees)
        for timestamp, image in zip(stamps or range(len(images)), images, strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts = timestamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
