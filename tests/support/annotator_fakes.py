"""A small clip, a fake network and a fake workflow, for testing the annotator in-process."""

import threading
from contextlib import contextmanager

import cv2
import numpy as np

from support.synthetic_data import save_image
from vosflow.annotator.server import AnnotatorServer
from vosflow.annotator.session import AnnotationSession
from vosflow.association.pipeline import correct_tracks
from vosflow.backends.prompts.interactive import Hypotheses, InteractivePredictor
from vosflow.cli.run_monitor import RunProgress
from vosflow.config.merging import load_settings
from vosflow.errors import RunCancelledError, VosflowError
from vosflow.outputs.video_outputs import export_video
from vosflow.planning.input_index import read_inputs
from vosflow.propagation.prompt_masks import convert_prompts_to_masks
from vosflow.structures import rle
from vosflow.structures.schemas import Tracks

HEIGHT, WIDTH = 120, 160
FRAME_COUNT = 12
FRAME_RATE = 4
TIMEOUT_SECONDS = 60

# Rectangles as (left, top, right, bottom) on frame 0. All move one pixel to the right per frame.
RED = 10, 20, 40, 50
SHADOW = 40, 30, 52, 50  # touches RED
BLUE = 90, 60, 130, 100
DOT = 20, 90, 28, 98
COLORS = {RED: (200, 40, 40), SHADOW: (20, 20, 20), BLUE: (40, 40, 200), DOT: (240, 240, 40)}
SPILL_FRAME = 4  # the fake tracker includes SHADOW in RED's mask here, with low confidence
LOST_FRAME = 8  # the fake tracker loses BLUE from here on


def get_mask(rectangle, frame=0):
    left, top, right, bottom = rectangle
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[top:bottom, left + frame : right + frame] = True
    return mask


def get_center(rectangle, frame=0):
    left, top, right, bottom = rectangle
    return (left + right) / 2 + frame, (top + bottom) / 2


def render_frame(frame):
    image = np.full((HEIGHT, WIDTH, 3), 128, np.uint8)
    for rectangle, color in COLORS.items():
        image[get_mask(rectangle, frame)] = color
    return image


def write_clip(directory):
    for frame in range(FRAME_COUNT):
        save_image(directory / f"{frame:05d}.png", render_frame(frame))
    return directory


def write_label_mask(path, *rectangles):
    """Write frame 0's indexed mask, with ids from 1."""
    labels = sum(index * get_mask(item) for index, item in enumerate(rectangles, 1))
    return save_image(path, labels.astype(np.uint8), indexed=True)


class FakeColorPredictor(InteractivePredictor):
    """Segments the colors under the include points and the box center, at the input's resolution."""

    input_size = 480  # a multiple of HEIGHT and WIDTH, so that masks are exact

    def __init__(self):
        self.encoded_sizes = []

    def _encode(self, image):
        self.encoded_sizes.append(len(image))
        return image

    def _decode(self, embedding, clicks, prior_logits):
        points = list(clicks.points)
        if clicks.box:
            points.append(np.reshape(clicks.box, (2, 2)).mean(axis=0))
        logits = np.full(embedding.shape[:2], -1, np.float32)
        for point in points:
            x, y = (np.multiply(point, len(embedding) - 1)).astype(int)
            color = embedding[y, x].astype(float)
            logits[cv2.inRange(embedding, color - 30, color + 30) > 0] = 1
        return Hypotheses(np.stack([logits, logits]), np.ones(2))


class FakeWorkflow:
    """Reads inputs, converts prompts and exports as the workflow does. Only tracking is scripted."""

    def __init__(self):
        self.resume_event = threading.Event()  # clear it to hold a run at 40%
        self.resume_event.set()
        self.error = None

    def __call__(self, raw_config, on_progress=lambda progress: None, cancel=None):
        on_progress(RunProgress("detections", 0.4, 75.0))
        while not self.resume_event.wait(0.02):
            if cancel.is_set():
                raise RunCancelledError("cancelled")
        if self.error:
            raise VosflowError(self.error)
        settings = load_settings(raw_config)
        [sequence] = read_inputs(settings).sequences.values()
        run_directory = settings.out / settings.name
        result = sequence.build_result(track_prompts(sequence))
        export_video(sequence, result, settings.outputs, run_directory)
        (run_directory / "report.html").write_text("<title>Report</title>")


def track_prompts(sequence):
    prompt_masks = convert_prompts_to_masks(sequence, FakeColorPredictor)
    rows = {}
    for object_id in sequence.objects:
        prompts = prompt_masks[prompt_masks.object == object_id]
        first_mask = rle.decode(prompts.mask[0], (HEIGHT, WIDTH))
        target = max(COLORS, key=lambda item: (get_mask(item, prompts.frame[0]) & first_mask).sum())
        for frame in range(LOST_FRAME if target == BLUE else FRAME_COUNT):
            has_spill = target == RED and frame == SPILL_FRAME
            mask = get_mask(target, frame) | (has_spill & get_mask(SHADOW, frame))
            rows[object_id, frame] = 0.1 if has_spill else 0.95, rle.encode(mask)
    for object_id, frame, mask in zip(
        prompt_masks.object, prompt_masks.frame, prompt_masks.mask, strict=True
    ):
        rows[object_id, frame] = 1.0, mask
    tracks = Tracks.from_rows(
        {"object": object_id, "frame": frame, "confidence": confidence, "mask": mask}
        for (object_id, frame), (confidence, mask) in sorted(rows.items())
    )
    return correct_tracks(sequence, tracks)


def create_session(raw_config, workflow=None):
    return AnnotationSession(raw_config, FakeColorPredictor, workflow or FakeWorkflow())


@contextmanager
def run_server(session, port=0):
    server = AnnotatorServer(session, port)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server
    finally:
        server.stop()
        thread.join()
