"""Chunk planning and keyframe selection."""

from hypothesis import given, settings
from hypothesis import strategies as st

from vosflow.propagation.chunks import CHUNK_LENGTH, plan_chunks, select_keyframes
from vosflow.propagation.detection import compute_detection_keys
from vosflow.structures.schemas import FrameStatistics, PromptMasks


def plan_object_chunks(prompt_frames, frame_count, backward, overlap):
    count = len(prompt_frames)
    prompts = PromptMasks([1] * count, list(prompt_frames), ["mask"] * count)
    return plan_chunks(prompts, frame_count, backward, overlap)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.sets(st.integers(0, 349), min_size=1, max_size=5), st.booleans(), st.booleans())
def test_chunks_cover_every_unprompted_frame(prompt_frames, backward, overlap):
    chunks = plan_object_chunks(prompt_frames, 350, backward, overlap)
    expected = set(range(0 if backward else min(prompt_frames), 350)) - prompt_frames
    assert {frame for chunk in chunks for frame in chunk.frames} - prompt_frames == expected
    assert overlap or sum(len(chunk.frames) for chunk in chunks) == len(expected)
    for index, chunk in enumerate(chunks):
        assert len(chunk.frames) <= CHUNK_LENGTH
        if chunk.previous:
            assert chunk.start == chunk.previous.frames[-1]
            assert chunk.previous in chunks[:index]
        else:
            assert chunk.start in prompt_frames


def test_correction_keeps_the_cache_keys_of_all_existing_chunks():
    prompts = PromptMasks([1, 2, 1], [0, 0, 150], ["a", "b", "c"])
    before, after = (
        compute_detection_keys(plan_chunks(table, 350, True, overlap=True))
        for table in (prompts[:2], prompts)
    )
    assert set(before.values()) < set(after.values())
    added = {frame for chunk in after if chunk.is_correction for frame in chunk.frames}
    assert added == set(range(76, 350)) - {150}


def test_keyframes_flank_cuts_and_are_denser_where_flow_fails():
    motion = FrameStatistics([0] * 9 + [0.4, 0.4, 0, 0, 0], [0] * 6 + [1] * 8)
    assert sorted(select_keyframes(motion, 4, 0.3)) == [0, 4, 5, 6, 8, 9, 10]
