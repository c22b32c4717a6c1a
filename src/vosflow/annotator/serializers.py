"""The JSON documents that the page reads. Frames are indices among the selected ones."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from vosflow.annotator.last_run import list_outputs
from vosflow.annotator.mask_geometry import compute_main_box, trace_outline
from vosflow.annotator.session import AnnotationSession, Snapshot
from vosflow.data.limits import MAX_OBJECT_ID
from vosflow.data.prompt_serialization import build_prompts_file
from vosflow.outputs.visualization import get_object_color
from vosflow.structures import rle

type Json = dict[str, Any]


def serialize_video(session: AnnotationSession) -> Json:
    """Return what stays constant while the server runs."""
    video = session.video
    return {
        "name": session.name,
        "height": video.shape[0],
        "width": video.shape[1],
        "frame_names": video.names,
        "times": video.times,
        "colors": [f"#{bytes(get_object_color(key)).hex()}" for key in range(MAX_OBJECT_ID + 1)],
        "prompts_path": str(session.prompts_path),
        "prompts_file_name": session.prompts_path.name,
    }


def serialize_session(session: AnnotationSession) -> Json:
    snapshot = session.snapshot
    document, tracks = snapshot.document, snapshot.tracks
    has_result = snapshot.last_run.result is not None
    outputs = list_outputs(session.run_directory, session.name) if has_result else {}
    return {
        "revision": snapshot.revision,
        "objects": [
            {
                "id": object_id,
                "name": name,
                "class_name": document.classes.get(object_id),
                "segments": [vars(segment) for segment in tracks.segments.get(object_id, ())],
            }
            for object_id, name in document.objects.items()
        ],
        "free_ids": snapshot.list_free_ids(),
        "prompts": [prompt.model_dump(exclude={"mask", "crop"}) for prompt in document.prompts],
        "absences": [absence._asdict() for absence in document.absences],
        "swaps": [swap._asdict() for swap in document.swaps],
        "events": [
            {**asdict(event), "is_corrected": tracks.is_corrected(event, document)}
            for event in tracks.events
        ],
        "undo_description": snapshot.undo_change and snapshot.undo_change.description,
        "redo_description": snapshot.redo_change and snapshot.redo_change.description,
        "is_saved": snapshot.is_saved,
        "file_error": snapshot.file_error,
        "notice": session.notice,
        "has_result": has_result,
        "is_result_stale": _is_result_stale(snapshot, session.video.names),
        "outputs": [_serialize_output(label, path, session) for label, path in outputs.items()],
    }


def serialize_masks(session: AnnotationSession, frame: int, should_predict: bool) -> Json:
    masks, pending_ids = session.get_masks(frame, should_predict)
    decoded = ((key, rle.decode(mask, session.video.shape)) for key, mask in masks.items())
    outlines = [
        {"object": key, "box": compute_main_box(mask), "outline": trace_outline(mask)}
        for key, mask in decoded
        if mask.any()
    ]
    return {"masks": outlines, "pending_ids": pending_ids}


def _is_result_stale(snapshot: Snapshot, frame_names: list[str]) -> bool:
    run_document = snapshot.last_run.document
    if run_document is None:
        return snapshot.undo_change is not None
    current, previous = (
        build_prompts_file(document, frame_names) for document in (snapshot.document, run_document)
    )
    return current != previous


def _serialize_output(label: str, path: Path, session: AnnotationSession) -> Json:
    relative_path = quote(bytes(path.relative_to(session.run_directory)))
    if path.is_dir():
        return {"label": f"{label} (zip)", "url": f"files/{relative_path}/"}
    # The report covers every video of the run directory.
    fragment = f"#video={quote(os.fsencode(session.name))}" if path.suffix == ".html" else ""
    return {"label": label, "url": f"files/{relative_path}{fragment}"}
