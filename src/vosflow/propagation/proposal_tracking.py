"""Follows each object through precomputed proposals, outward from its prompts."""

from typing import NamedTuple, Self

from vosflow.backends.detections.precomputed import Appearance, ProposalMatcher
from vosflow.data.sequences import VideoSequence
from vosflow.propagation.chunks import PropagationChunk, group_by_order
from vosflow.propagation.mask_warping import propagate_box
from vosflow.propagation.memory_selection import build_chunk_table
from vosflow.structures import rle
from vosflow.structures.detection import detections_to_table
from vosflow.structures.schemas import Detections, OpticalFlow
from vosflow.structures.types import Array, Box, Mask, Shape
from vosflow.utils.progress import advance_progress

# Flow has a coarse grid, so a mask is subsampled to about this short side before it is warped.
SAMPLED_SHORT_SIDE = 480


class _SampledMask(NamedTuple):
    """Every `step`th row and column of a mask, as RLE."""

    counts: str
    shape: Shape
    step: int

    @classmethod
    def from_mask(cls, mask: Mask) -> Self:
        step = max(min(mask.shape) // SAMPLED_SHORT_SIDE, 1)
        samples = mask[step // 2 :: step, step // 2 :: step]
        return cls(rle.encode(samples), samples.shape, step)

    def predict_box(self, field: Array) -> Box:
        """Return the box, in the frame's pixels, of the mask warped through `field`."""
        return self.step * propagate_box(rle.decode(self.counts, self.shape), [field])


class ProposalTracker(ProposalMatcher):
    def track_objects(
        self,
        sequence: VideoSequence,
        chunks: list[PropagationChunk],
        flow: OpticalFlow,
    ) -> Detections:
        """Return at most one detection for each chunk and frame."""
        video, proposals = sequence.video, self.open_proposals(sequence)
        appearances: dict[PropagationChunk, Appearance] = {}
        # Each chunk's object on its latest frame, or None while it is not visible.
        latest: dict[PropagationChunk, _SampledMask | None] = {}
        rows: dict[PropagationChunk, list[Detections]] = {chunk: [] for chunk in chunks}
        for group in group_by_order(chunks):
            for chunk in group:
                if chunk.previous:
                    appearances[chunk], latest[chunk] = (
                        appearances[chunk.previous],
                        latest[chunk.previous],
                    )
                else:
                    mask = rle.decode(chunk.prompt_mask, video.shape)
                    appearances[chunk] = self.describe_object(
                        video.read_frame(chunk.prompt_frame), mask
                    )
                    latest[chunk] = _SampledMask.from_mask(mask)
            step = group[0].frames.step
            frames = sorted({frame for chunk in group for frame in chunk.frames}, reverse=step < 0)
            for frame, image in zip(frames, video.read(frames), strict=True):
                active = [chunk for chunk in group if frame in chunk.frames]
                field = flow.field(frame - step, frame)
                objects = [
                    (appearances[chunk], sampled.predict_box(field) if sampled else None)
                    for chunk in active
                    for sampled in [latest[chunk]]
                ]
                matches = self.match_frame(image, proposals, frame, objects)
                for chunk, match in zip(active, matches, strict=True):
                    table = detections_to_table([match] if match else [], chunk.object, frame)
                    rows[chunk].append(table)
                    latest[chunk] = None
                    if match and match.is_visible:
                        latest[chunk] = _SampledMask.from_mask(match.get_region(video.shape))
                advance_progress(len(active))
        return Detections.concatenate(build_chunk_table(chunk, rows[chunk]) for chunk in chunks)
