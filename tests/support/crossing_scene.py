"""A synthetic video of identical animals that cross, with simulated tracker output."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import cv2
import numpy as np

from vosflow.association.pipeline import associate_masks
from vosflow.association.tracklet_linking import link_tracklets
from vosflow.config.tracks import TrackletSettings, TrackSettings
from vosflow.structures import rle
from vosflow.structures.detection import Detection, detections_to_table
from vosflow.structures.schemas import Detections, Embeddings, FrameStatistics, OpticalFlow

SHAPE = 96, 160
FRAME_COUNT = 30
# Animals 1 and 2 overlap on these frames, and on no others.
CROSSING = range(12, 19)


@dataclass
class FakeVideo:
    """A VideoReader of frames in memory."""

    images: list

    @property
    def shape(self):
        return self.images[0].shape[:2]

    def __len__(self):
        return len(self.images)

    def read(self, frames):
        return (self.images[frame] for frame in frames)


@dataclass
class CrossingScene(FakeVideo):
    labels: list  # the ground truth of each frame
    flow: OpticalFlow

    def simulate_tracker(self, object_id, get_animals, prompt_frame=0, frames=None):
        """The tracker's mask on each frame covers the animals that `get_animals(frame)` lists."""
        tables = []
        for frame in range(len(self)) if frames is None else frames:
            mask = np.isin(self.labels[frame], get_animals(frame))
            detections = [Detection.from_mask(mask, 1, 0.95)]
            tables.append(detections_to_table(detections, object_id, frame, frame == prompt_frame))
        table = Detections.concatenate(tables)
        return replace(table, prompt_frame=np.full(len(table), prompt_frame))

    def associate(self, trackers, swaps=(), absences=(), separation=0, **settings):
        """Return the Tracks. The embeddings are noise, plus `separation` times the row's object."""
        masks = Detections.concatenate(trackers)
        noise = [
            np.random.default_rng(key).normal(size=64)
            for key in zip(masks.object, masks.frame, strict=True)
        ]
        tracklets = link_tracklets(masks, self.flow, SHAPE, TrackletSettings())
        sequence = SimpleNamespace(video=self, swaps=swaps, absences=absences)
        embeddings = Embeddings(0.1 + 0.001 * np.array(noise) + separation * masks.object[:, None])
        settings = TrackSettings(**settings)
        return associate_masks(sequence, masks, tracklets, embeddings, self.flow, settings)[0]

    def compute_ious(self, tracks, object_id, animal=None):
        """Return the IoU, on each frame, of the object's mask with `animal` (by default its own)."""
        ious, track = np.zeros(len(self)), tracks[tracks.object == object_id]
        for frame, mask in zip(track.frame, track.mask, strict=True):
            expected = rle.encode(self.labels[frame] == (animal or object_id))
            ious[frame] = rle.compute_iou([mask], [expected], SHAPE)[0, 0]
        return ious


def generate_crossing(camera_amplitude=0, is_textured=True):
    """Two ellipses cross at frame 15. The camera shakes by up to `camera_amplitude` pixels.

    Without `is_textured` the frames are uniform, so only the masks carry information.
    """
    generator = np.random.default_rng(0)
    shifts = generator.integers(-camera_amplitude, camera_amplitude + 1, (FRAME_COUNT, 2))
    images, labels = [], []
    for frame, shift in enumerate(shifts):
        image, label = np.full((*SHAPE, 3), 190, np.uint8), np.zeros(SHAPE, np.uint8)
        for animal, velocity, offset in (1, (3, 1), (0, -3)), (2, (-3, 1), (0, 3)):
            center = (
                np.array([80, 48]) + offset + shift + (frame - 15) * np.array(velocity)
            ).tolist()
            ellipse = center, (22, 12), np.degrees(np.arctan2(velocity[1], velocity[0]))
            cv2.ellipse(label, ellipse, animal, -1)
            if is_textured:
                cv2.ellipse(image, ellipse, (60, 50, 40), -1)
                cv2.circle(image, center, 2, (110, 100, 90), -1)
        images.append(np.uint8(image + generator.normal(0, 3, image.shape)))
        labels.append(label)
    # One flow cell is 4 pixels.
    to_next = [np.full((24, 40, 2), step / 4, np.float32) for step in np.diff(shifts, axis=0)]
    statistics = FrameStatistics(np.zeros(FRAME_COUNT), np.zeros(FRAME_COUNT))
    return CrossingScene(images, labels, OpticalFlow(statistics, [-f for f in to_next], to_next))
