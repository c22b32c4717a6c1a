"""Times a click's preview in the annotator's server: saving the edit, inference and the outline.

python benchmarks/annotator_preview.py VIDEO X,Y [X,Y ...]
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from pydantic import TypeAdapter

from vosflow.annotator.edits import Edit
from vosflow.annotator.serializers import serialize_masks, serialize_session
from vosflow.annotator.session import AnnotationSession

EDIT_ADAPTER = TypeAdapter(Edit)


def apply_edit(session, label=None, **fields):
    """Edit object 1 on the first frame, and return its masks. With `label`, print the times."""
    edit = EDIT_ADAPTER.validate_python({"object": 1, "frame": session.video.names[0], **fields})
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    session.apply_edit(edit)
    serialize_session(session)
    masks = serialize_masks(session, 0, should_predict=True)["masks"]
    wall_time, cpu_time = time.perf_counter() - wall_start, time.process_time() - cpu_start
    if label:
        boxes = [mask["box"] for mask in masks]
        print(f"  {label:<22}{wall_time:.3f} s wall, {cpu_time:.3f} s CPU, box {boxes}")
    return masks


def time_edits(session, point):
    """Time each kind of click on the object at `point`."""
    print(point)
    [mask] = apply_edit(session, "first click", kind="add_point", point=point)
    left, top, right, bottom = mask["box"]
    center = (left + right) / 2, (top + bottom) / 2
    apply_edit(session, "second click", kind="add_point", point=center)
    apply_edit(session, "box", kind="set_box", box=mask["box"])
    # Each stroke stores a mask with a defect, which the next click refines like a tracked mask.
    radius = (right - left) / 4
    spill = min(right + radius / 2, session.video.shape[1]), center[1]
    apply_edit(session, kind="paint", points=[center, spill], radius=radius)
    apply_edit(session, "exclude a spill", kind="add_point", point=spill, exclude=True)
    apply_edit(session, "include after exclude", kind="add_point", point=(spill[0], top))
    apply_edit(session, kind="paint", points=[center], radius=radius, erase=True)
    apply_edit(session, "include a hole", kind="add_point", point=center)
    apply_edit(session, kind="clear_prompt")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("points", nargs="+", type=lambda text: tuple(map(float, text.split(","))))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        os.environ["VOSFLOW_CACHE"] = directory
        prompts_path = Path(directory, "prompts.yaml")
        raw_config = {"input": arguments.video, "out": directory, "prompts": prompts_path}
        session = AnnotationSession(raw_config)
        for frame, label in (1, "loading the model and encoding a frame"), (0, "encoding a frame"):
            cpu_start = time.process_time()
            session.previewer.precompute_features(frame)
            print(f"{label}: {time.process_time() - cpu_start:.2f} s CPU")
        for point in arguments.points:
            time_edits(session, point)


if __name__ == "__main__":
    main()
