"""CVAT for images 1.1: one task for each video, with its images and label definitions."""

import json
import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from vosflow.outputs.exporters.base import VideoExport, get_class_names
from vosflow.outputs.exporters.dataset_images import get_image_name, write_images
from vosflow.outputs.polygons import trace_polygons
from vosflow.structures import box_ops
from vosflow.structures.mask_spans import MaskRegion

# CVAT cannot put masks in tracks, so identity is a group id and this attribute.
NAME_ATTRIBUTE = "name"


def write_cvat(export: VideoExport) -> None:
    sequence, result = export.sequence, export.result
    directory = f"exports/cvat/{sequence.name}"
    names = {
        frame: get_image_name(sequence.video, result.frame_names, frame)
        for frame in sequence.output_frames[:: export.settings.stride]
    }
    paths = {frame: f"{directory}/images/{name}" for frame, name in names.items()}
    write_images(export.manifest, sequence.video, paths)
    classes = get_class_names(result.objects, sequence.classes)
    labels = list(dict.fromkeys(classes.values()))
    attribute = {"name": NAME_ATTRIBUTE, "input_type": "text", "mutable": False, "values": [""]}
    definitions = [{"name": label, "type": "any", "attributes": [attribute]} for label in labels]
    export.manifest.write_text(f"{directory}/labels.json", json.dumps(definitions, indent=2))
    with export.manifest.open_output(f"{directory}/annotations.xml") as path:
        _write_annotations(path, export, names, classes, labels)


def _write_annotations(
    path: Path,
    export: VideoExport,
    names: dict[int, str],
    classes: dict[int, str],
    labels: list[str],
) -> None:
    result = export.result
    size = {"width": str(result.shape[1]), "height": str(result.shape[0])}
    with path.open("w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n')
        file.write("<version>1.1</version>\n")
        file.write(_serialize_element(_build_metadata(result.video, len(names), labels)))
        for index, (frame, name) in enumerate(names.items()):
            image = Element("image", {"id": str(index), "name": name} | size)
            for object_id, region in result.decode_regions(frame).items():
                for shape in _build_shapes(region, export.settings.polygons):
                    shape.attrib |= {"label": classes[object_id], "group_id": str(object_id)}
                    shape.attrib |= {"source": "auto", "occluded": "0", "z_order": "0"}
                    attribute = SubElement(shape, "attribute", name=NAME_ATTRIBUTE)
                    attribute.text = result.objects[object_id]
                    image.append(shape)
            file.write(_serialize_element(image))
        file.write("</annotations>\n")


def _build_metadata(video: str, image_count: int, labels: list[str]) -> Element:
    metadata = Element("meta")
    task = _add_element(metadata, "task", name=video, size=str(image_count), mode="annotation")
    label_list = SubElement(task, "labels")
    for label in labels:
        attributes = SubElement(_add_element(label_list, "label", name=label), "attributes")
        _add_element(
            attributes, "attribute", name=NAME_ATTRIBUTE, mutable="False", input_type="text"
        )
    return metadata


def _add_element(parent: Element, tag: str, **children: str) -> Element:
    element = SubElement(parent, tag)
    for child_tag, text in children.items():
        SubElement(element, child_tag).text = text
    return element


def _build_shapes(region: MaskRegion, as_polygons: bool) -> list[Element]:
    if as_polygons:
        return [
            Element("polygon", points=";".join(f"{x},{y}" for x, y in polygon.tolist()))
            for polygon in trace_polygons(region)
        ]
    # CVAT's runs are row-major inside the box, and the first is of zeros.
    pixels = region.pixels.ravel()
    run_starts = np.flatnonzero(pixels[1:] != pixels[:-1]) + 1
    runs = [0] * int(pixels[0]) + np.diff(run_starts, prepend=0, append=pixels.size).tolist()
    geometry = map(str, [*region.box[:2], *box_ops.get_size(region.box)])
    attributes = dict(zip(("left", "top", "width", "height"), geometry, strict=True))
    return [Element("mask", attributes, rle=", ".join(map(str, runs)))]


def _serialize_element(element: Element) -> str:
    indent(element)
    # XML 1.0 cannot represent most control characters.
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "", tostring(element, "unicode")) + "\n"
