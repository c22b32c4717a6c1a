"""Masks in JSON annotation files: labelme and COCO."""

import base64
import io
import json
import math
from collections import Counter
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask
from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
)

from vosflow.config.yaml_loader import validate_document
from vosflow.data.limits import (
    MAX_ANNOTATION_BYTES,
    check_frame_size,
    check_object_count,
    format_size,
)
from vosflow.data.mask_reader import resize_labels
from vosflow.data.mask_regions import MaskRegion, ObjectKey
from vosflow.data.prompts_file import ObjectName
from vosflow.errors import VosflowError
from vosflow.structures import rle
from vosflow.structures.types import Mask, Shape

# Rasterizing takes time in proportion to a polygon's length, even outside the image.
Coordinate = Annotated[float, Field(ge=-100_000, le=100_000)]
_LABELME_NON_OBJECTS = "_background_", "__ignore__"


class _Model(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _LabelmeShape(_Model):
    label: ObjectName
    points: list[tuple[Coordinate, Coordinate]]
    shape_type: str | None = None
    group_id: int | None = None
    mask: str | None = None  # a base64 PNG that covers the box `points`


class _LabelmeFile(_Model):
    shapes: list[_LabelmeShape]
    image_path: str | None = Field(None, alias="imagePath")
    height: int | None = Field(None, alias="imageHeight", gt=0)
    width: int | None = Field(None, alias="imageWidth", gt=0)


class CocoRle(_Model):
    size: tuple[PositiveInt, PositiveInt]
    counts: list[NonNegativeInt] | str


class _CocoAnnotation(_Model):
    image_id: str
    category_id: str | None = None
    segmentation: list[list[Coordinate]] | CocoRle = []
    track_id: int | None = Field(
        None,
        validation_alias=AliasChoices(
            "track_id", "instance_id", "object_id", AliasPath("attributes", "track_id")
        ),
    )


class CocoImage(_Model):
    id: str
    file_name: str
    height: int = Field(gt=0)
    width: int = Field(gt=0)


class _CocoCategory(_Model):
    id: str
    name: ObjectName


class _CocoFile(_Model):
    images: list[CocoImage]
    annotations: list[_CocoAnnotation]
    categories: list[_CocoCategory] = []


def read_annotation_regions(path: Path, shape: Shape, video_name: str) -> list[MaskRegion]:
    """Read the objects of a labelme or COCO file, resized to `shape`.

    If a COCO file has images in a directory named `video_name`, only those are read.
    """
    try:
        if path.stat().st_size > MAX_ANNOTATION_BYTES:
            raise VosflowError(f"{path}: over the limit of {MAX_ANNOTATION_BYTES >> 20} MiB")
        document = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise VosflowError(f"{path}: cannot be read as JSON ({error})") from error
    if isinstance(document, dict) and "shapes" in document:
        return _read_labelme(validate_document(_LabelmeFile, document, path), path, shape)
    if isinstance(document, dict) and "annotations" in document:
        return _read_coco(validate_document(_CocoFile, document, path), path, shape, video_name)
    raise VosflowError(f"{path}: has neither labelme's `shapes` nor COCO's `annotations`")


def validate_rle(counts: str, shape: Shape, origin: object) -> None:
    """Raise unless `counts` is the COCO run-length string of a nonempty mask of this shape."""
    # pycocotools checks neither the characters nor that the runs fill the mask.
    is_valid = all("0" <= character <= "o" for character in counts) and "" < counts[-1:] < "P"
    try:
        mask = rle.decode(counts, shape) if is_valid else None
    except ValueError:
        mask = None
    if mask is None or not mask.any() or rle.encode(mask) != counts:
        raise VosflowError(
            f"{origin}: the RLE is not a nonempty mask of {format_size(shape)} pixels"
        )


def encode_resized(mask: Mask, shape: Shape, origin: str) -> str:
    resized = resize_labels(mask.astype(np.uint8), shape, origin) > 0
    if not resized.any():
        raise VosflowError(f"{origin}: covers no pixel of the image")
    return rle.encode(resized)


def _read_labelme(document: _LabelmeFile, path: Path, shape: Shape) -> list[MaskRegion]:
    """Each shape is an object, but shapes with one label and group_id are one, as in labelme."""
    image_shape = document.height or shape[0], document.width or shape[1]
    check_frame_size(path, image_shape)
    groups: dict[tuple[str, int | None, int], list[_LabelmeShape]] = {}
    ungrouped_counts: Counter[str] = Counter()
    for item in document.shapes:
        if item.label not in _LABELME_NON_OBJECTS:
            ungrouped_counts[item.label] += item.group_id is None
            ordinal = ungrouped_counts[item.label] if item.group_id is None else 0
            groups.setdefault((item.label, item.group_id, ordinal), []).append(item)
    check_object_count(path, len(groups))
    regions = []
    for (label, group_id, ordinal), items in groups.items():
        origin = f"{path}: shape {label}"
        canvas = Image.new("L", image_shape[::-1])
        for item in items:
            _draw_labelme_shape(canvas, item, origin)
        if group_id is not None:
            key = ObjectKey("name", f"{label} {group_id}")
        elif ungrouped_counts[label] > 1:
            key = ObjectKey("file", f"{path}: {label} {ordinal}")
        else:
            key = ObjectKey("label", int(label)) if label.isdecimal() else ObjectKey("name", label)
        region = MaskRegion(key, encode_resized(np.asarray(canvas) > 0, shape, origin))
        region.name = region.class_name = label
        region.image_name = PureWindowsPath(document.image_path or "").stem or None
        regions.append(region)
    return regions


def _draw_labelme_shape(canvas: Image.Image, item: _LabelmeShape, origin: str) -> None:
    draw, points, shape_type = ImageDraw.Draw(canvas), item.points, item.shape_type or "polygon"
    if shape_type in ("polygon", "rotation", "oriented_rectangle") and len(points) > 2:
        draw.polygon(points, fill=1, outline=1)
    elif shape_type == "rectangle" and len(points) > 1:
        draw.rectangle([*np.min(points, axis=0), *np.max(points, axis=0)], fill=1)
    elif shape_type == "circle" and len(points) == 2:
        draw.circle(points[0], math.dist(*points), fill=1)
    elif shape_type == "mask" and item.mask and points:
        try:
            with Image.open(io.BytesIO(base64.b64decode(item.mask)), formats=["PNG"]) as patch:
                check_frame_size(origin, (patch.height, patch.width))
                stencil = Image.fromarray(np.asarray(patch.convert("L")) > 0)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise VosflowError(f"{origin}: `mask` is not a base64 PNG") from error
        canvas.paste(1, (int(points[0][0]), int(points[0][1])), stencil)
    else:
        raise VosflowError(
            f"{origin}: shape_type {shape_type!r} with {len(points)} points defines no region; "
            "expected polygon, rectangle, circle or mask"
        )


def _read_coco(document: _CocoFile, path: Path, shape: Shape, video_name: str) -> list[MaskRegion]:
    images = [i for i in document.images if PureWindowsPath(i.file_name).parent.name == video_name]
    images_by_id = {image.id: image for image in images or document.images}
    known_ids = {image.id for image in document.images}
    class_names = {category.id: category.name for category in document.categories}
    for annotation in document.annotations:
        if annotation.image_id not in known_ids:
            raise VosflowError(f"{path}: no image has the image_id {annotation.image_id}")
    annotations = [item for item in document.annotations if item.image_id in images_by_id]
    regions = []
    for annotation, key in zip(annotations, _identify_coco_objects(annotations, path), strict=True):
        image = images_by_id[annotation.image_id]
        origin = f"{path}: an annotation of {image.file_name}"
        mask = decode_segmentation(annotation.segmentation, (image.height, image.width), origin)
        region = MaskRegion(key, encode_resized(mask, shape, origin))
        region.name = region.class_name = class_names.get(annotation.category_id or "")
        region.image_name = PureWindowsPath(image.file_name).stem
        regions.append(region)
    return regions


def _identify_coco_objects(annotations: list[_CocoAnnotation], path: Path) -> list[ObjectKey]:
    """Identify objects by track id; else by category, if unique; else, on one image, by position."""
    if all(item.track_id is not None for item in annotations):
        keys = [ObjectKey("label", item.track_id or 0) for item in annotations]
    elif len({(item.image_id, item.category_id) for item in annotations}) == len(annotations):
        keys = [ObjectKey("name", f"category {item.category_id}") for item in annotations]
    elif len({item.image_id for item in annotations}) == 1:
        keys = [ObjectKey("file", f"{path}: {index}") for index in range(len(annotations))]
    else:
        raise VosflowError(
            f"{path}: several images have objects of one category, so each annotation needs a "
            "track_id that says which object it is"
        )
    check_object_count(path, len(set(keys)))
    return keys


def decode_segmentation(
    segmentation: list[list[float]] | CocoRle, shape: Shape, origin: str
) -> Mask:
    if isinstance(segmentation, CocoRle):
        shape = segmentation.size
    check_frame_size(origin, shape)
    encoded: Any
    if isinstance(segmentation, list):
        if not segmentation or any(len(ring) < 6 or len(ring) % 2 for ring in segmentation):
            raise VosflowError(f"{origin}: `segmentation` needs polygons of 3 or more points")
        encoded = coco_mask.merge(coco_mask.frPyObjects(segmentation, *shape))
    elif isinstance(segmentation.counts, str):
        validate_rle(segmentation.counts, shape, origin)
        return rle.decode(segmentation.counts, shape)
    elif sum(segmentation.counts) == shape[0] * shape[1]:
        uncompressed: Any = segmentation.model_dump()
        encoded = coco_mask.frPyObjects(uncompressed, *shape)
    else:
        raise VosflowError(f"{origin}: the RLE counts do not sum to {format_size(shape)} pixels")
    return rle.decode(encoded["counts"].decode(), shape)
