"""The objects in a mask file, and the assignment of ids to them across a video's files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from vosflow.data.color_quantization import SAME_COLOR_DISTANCE, pack_colors, unpack_color
from vosflow.data.limits import MAX_OBJECT_ID, check_object_count
from vosflow.data.mask_decoding import VOID
from vosflow.structures.palette import PALETTE

_PALETTE_IDS = {int(code): index for index, code in enumerate(pack_colors(PALETTE))}


class ObjectKey(NamedTuple):
    """What identifies an object across the mask files of a video."""

    kind: Literal["binary", "label", "color", "name", "file"]
    value: int | str


@dataclass
class MaskRegion:
    """One object's mask in one file."""

    key: ObjectKey
    counts: str  # RLE, at the frames' size
    page: int | None = None  # its index in a stack
    image_name: str | None = None  # the stem of the image that a JSON file annotates
    color: int | None = None  # an indexed image's packed color for the label
    is_approximate: bool = False
    name: str | None = None
    class_name: str | None = None


@dataclass
class IdAssignment:
    ids: dict[ObjectKey, int] = field(default_factory=dict)  # without the keys that are void
    notes: list[str] = field(default_factory=list)


def unify_keys(regions: Sequence[MaskRegion]) -> None:
    """Give one key to the regions that are one object, although their files decode differently."""
    colors_by_label: dict[int | str, set[int]] = {}
    for region in regions:
        if region.color is not None:
            colors_by_label.setdefault(region.key.value, set()).add(region.color)
    # An optimizer builds each file's palette from its own colors, so only the colors persist.
    has_varying_palette = any(len(colors) > 1 for colors in colors_by_label.values())
    keys_by_color = {} if has_varying_palette else {r.color: r.key for r in regions if r.color}
    keys = {region.key for region in regions}
    for region in sorted(regions, key=lambda region: region.is_approximate):
        if has_varying_palette and region.color is not None:
            region.key = ObjectKey("color", region.color)
        if region.key.kind == "color":
            color = int(region.key.value)
            if region.is_approximate:
                color = _find_similar_color(color, keys_by_color)
            region.key = keys_by_color.setdefault(color, region.key)
        elif region.key.kind == "binary":
            # A file with one gray level or with white alone looks binary.
            level = int(region.key.value)
            candidates = ObjectKey("label", level), ObjectKey("color", level * 0x010101)
            region.key = next((key for key in candidates if key in keys), region.key)


def assign_ids(keys: Iterable[ObjectKey], origin: object) -> IdAssignment:
    """Number objects. Labels and DAVIS colors keep their ids; others get unused ones, in order."""
    distinct = list(dict.fromkeys(keys))
    labels = sorted(int(key.value) for key in distinct if key.kind == "label")
    colors = [int(key.value) for key in distinct if key.kind == "color"]
    assignment = IdAssignment()
    # 255 that is not void is the brightest of several gray levels, which are not ids.
    if labels and labels[-1] != VOID:
        valid_labels = (label for label in labels if 0 < label <= MAX_OBJECT_ID)
        assignment.ids |= {ObjectKey("label", label): label for label in valid_labels}
    if all(color in _PALETTE_IDS for color in colors):
        assignment.ids |= {ObjectKey("color", color): _PALETTE_IDS[color] for color in colors}
    ordered = [ObjectKey("label", label) for label in labels] + distinct
    remaining = [key for key in dict.fromkeys(ordered) if key not in assignment.ids]
    assignment.ids = {key: value for key, value in assignment.ids.items() if value != VOID}
    used_ids = set(assignment.ids.values())
    check_object_count(origin, len(used_ids) + len(remaining))
    unused_ids = (number for number in range(1, MAX_OBJECT_ID + 1) if number not in used_ids)
    assignment.ids |= dict(zip(remaining, unused_ids, strict=False))
    for kind, template in ("label", "{} → {}"), ("color", "#{:06x} → {}"):
        pairs = [template.format(k.value, assignment.ids[k]) for k in remaining if k.kind == kind]
        if pairs:
            assignment.notes.append(f"mask {kind}s are remapped to ids: {', '.join(pairs)}")
    return assignment


def _find_similar_color(color: int, known_colors: Iterable[int]) -> int:
    distances = {
        known: float(np.linalg.norm(unpack_color(known) - unpack_color(color)))
        for known in known_colors
    }
    closest = min(distances, key=distances.__getitem__, default=color)
    return closest if distances.get(closest, 0) < SAME_COLOR_DISTANCE else color
