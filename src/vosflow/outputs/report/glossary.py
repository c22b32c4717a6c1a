"""The sentences with which the report explains statuses, scores and outcomes."""

from vosflow.outputs.track_states import EVENT_REASONS, INTERMITTENT_REASON, INTERMITTENT_STATUS
from vosflow.structures.schemas import LOW_CONFIDENCE, TrackState

LOW_ACCURACY = 0.5
LOW_ACCURACY_STATUS = "low J&F"
LOW_ACCURACY_REASON = "The mask disagrees with the ground truth, although it was not flagged."

# In drawing order: where a timeline has several statuses in one pixel, the last one shows.
STATUS_DESCRIPTIONS = {
    TrackState.UNSEEN: "The object has not had a mask yet.",
    TrackState.ABSENT: "The object has no mask, and is marked absent within these frames.",
    TrackState.TRACKED: "The object has a confident mask.",
    TrackState.CONTACT: EVENT_REASONS[TrackState.CONTACT],
    TrackState.INTERPOLATED: "There is no usable detection, so an earlier mask was matched here.",
    TrackState.OCCLUDED: "The object has no mask here, and is found again later.",
    TrackState.LOST: "The object has no mask from here to the end of the video.",
    TrackState.LOW_CONFIDENCE: f"The confidence is below {LOW_CONFIDENCE}.",
    INTERMITTENT_STATUS: INTERMITTENT_REASON,
    LOW_ACCURACY_STATUS: f"J&F against the ground truth is below {LOW_ACCURACY}.",
    TrackState.GIVEN: "The mask comes from a prompt.",
}
# A timeline draws these at a minimum width, so that a single frame of a long video is visible.
EMPHASIZED_STATUSES = frozenset(STATUS_DESCRIPTIONS) - {
    TrackState.UNSEEN,
    TrackState.ABSENT,
    TrackState.TRACKED,
    TrackState.CONTACT,
}

# Column of Detections or SelectionResults → title and description.
SCORE_DESCRIPTIONS = {
    "score": (
        "Detection",
        "The detector's probability that the object is in this mask. Below tracks.min_score, "
        "the candidate is rejected whatever its other scores.",
    ),
    "quality": ("Mask quality", "The IoU with the true outline that the segmenter predicts."),
    "similarity": (
        "Similarity",
        "How much the candidate's tracklet looks like the prompted object, from 0 to 1.",
    ),
    "interaction": (
        "Distinctness",
        "How unlike every other object the tracklet looks, from 0 to 1 (the interaction score).",
    ),
    "distance": (
        "Distance",
        "After a cut or an absence, how different the object looks from before; 0 is identical.",
    ),
    "final": (
        "Combined",
        "The weighted mean of the appearance scores and the detector's confidence. The joint "
        "assignment also weighs motion, so a higher value does not always win.",
    ),
    "margin": (
        "Margin",
        "How much better a selected mask fits its object than any other object, from -1 to 1. "
        "Near 0, its identity is a close call.",
    ),
}

# SelectionResults.verdict → sentence. The page replaces {column} with the candidate's value.
VERDICT_DESCRIPTIONS = {
    "given": "Selected: it is a prompt.",
    "chosen": "Selected: it is the best fit for this object.",
    "tracklet too short": "Rejected: its tracklet is shorter than tracks.min_length.",
    "score too low": "Rejected: its detection score of {score} is below tracks.min_score.",
    "looks like something else": (
        "Rejected: its distance of {distance} is above tracks.max_distance."
    ),
    "a better tracklet holds the frame": "Rejected: another mask fits this object better.",
    "another object holds these pixels": "Rejected: another object has these pixels.",
}

METRIC_DESCRIPTIONS = {
    "J&F": "The mean of J and F over all objects, from 0 to 100.",
    "J": "Region similarity: the mask's intersection over union with the ground truth.",
    "F": "Boundary accuracy: how closely the mask's outline follows the ground truth's.",
    "Recall": "The percentage of frames that score above 50.",
    "Decay": "The score on the first quarter of the frames minus that on the last; lower is better.",
}
