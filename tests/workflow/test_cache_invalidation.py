"""After each change, exactly the expected stages run, for exactly the expected videos."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from support.cli_runner import STAGES
from support.project_copy import change_setting
from support.synthetic_data import are_masks_equal, generate_scene, read_masks

pytestmark = pytest.mark.xdist_group("cache_invalidation")
FROM_MASKS = {"masks", "tracklets", "reid", "tracks"}
FROM_DETECTIONS = {"detections"} | FROM_MASKS


def encode_image(pixels, image_format):
    Image.fromarray(pixels).save(encoded := BytesIO(), image_format)
    return encoded.getvalue()


def append_source(path, text=b"EDITED = True\n"):
    return path, lambda source: source + text


# The edit, and the stages that Snakemake then schedules.
KEY_CHANGES = {
    "flow setting": (change_setting("flow.dis.side", 64), set(STAGES)),
    "detections setting": (change_setting("detections.max_step", 1), FROM_DETECTIONS),
    "masks setting": (change_setting("masks.fill_iou", 0.5), FROM_MASKS),
    "tracklets setting": (change_setting("tracklets.min_iou", 0.2), {"tracklets", "tracks"}),
    "reid setting": (change_setting("reid.backend", "dinov2"), {"reid", "tracks"}),
    "tracks setting": (change_setting("tracks.similarity_weight", 0.5), {"tracks"}),
    "unused backend": (change_setting("masks.sam2.steps", 9), set()),
    "stage source": (append_source("src/vosflow/stages/tracks.py"), {"tracks"}),
    "backend source": (
        append_source("src/vosflow/backends/reid/color_histogram.py"),
        {"reid", "tracks"},
    ),
    "comment": (append_source("src/vosflow/storage/hdf5.py", b"# A comment.\n"), set()),
    "external setting": (change_setting("detections.options.margin", 40), FROM_DETECTIONS),
    "external source": (append_source("support/color_backend.py"), FROM_DETECTIONS),
}
# The edit, the stages that compute anything, and for which videos.
VIDEO_CHANGES = {
    "frame": (
        ("davis/JPEGImages/480p/b/00001.jpg", encode_image(generate_scene(2, 2)[0], "JPEG")),
        STAGES,
        "b",
    ),
    "prompt": (
        (
            "davis/Annotations/480p/a/00000.png",
            encode_image(np.roll(generate_scene(0)[1], 1), "PNG"),
        ),
        FROM_DETECTIONS,
        "a",
    ),
    "added video": (("davis/ImageSets/2017/val.txt", b"a\nc\nb\n"), STAGES, "c"),
    "shard size": (change_setting("compute.batch_frames", 1), (), ""),
}


def list_pairs(stages, videos):
    return {(stage, video) for stage in stages for video in videos}


def test_first_run_computes_everything_and_second_run_nothing(project):
    assert project.first_run.computed == list_pairs(STAGES, "ab")
    assert "J&F" in project.first_run.output
    assert "report.html" in project.first_run.output
    assert "Nothing to be done" in project.run_snakemake().output


@pytest.mark.parametrize("change", KEY_CHANGES)
def test_changed_key_schedules_exactly_these_stages(project, change):
    edit, expected_stages = KEY_CHANGES[change]
    with project.edit_file(*edit):
        assert project.run_snakemake("-n").stages == expected_stages


def test_dry_runs_leave_the_results_current(project):
    assert project.run_snakemake("-n").rules == []


@pytest.mark.parametrize("change", VIDEO_CHANGES)
def test_changed_video_is_the_only_one_computed(project, change):
    edit, stages, videos = VIDEO_CHANGES[change]
    with project.edit_file(*edit):
        assert project.run_snakemake("--until", "tracks").computed == list_pairs(stages, videos)


def test_return_to_old_settings_restores_the_masks_without_computing(project):
    mask_directory = project.output_directory / "default/masks/a"
    original_masks = read_masks(mask_directory)
    with project.edit_file(*change_setting("tracks.min_score", 1)):
        assert project.run_snakemake().computed == list_pairs(["tracks"], "ab")
        assert not read_masks(mask_directory)["00001.png"].any()
    assert project.run_snakemake().rules == ["export", "report", "check", "all"]
    assert are_masks_equal(original_masks, read_masks(mask_directory))


def test_deleted_output_mask_is_exported_again(project):
    path = project.output_directory / "default/masks/b/00001.png"
    content = path.read_bytes()
    path.unlink()
    assert project.run_snakemake().stages == set()
    assert path.read_bytes() == content


def test_forcerun_recomputes_and_copies_from_no_other_shard(project):
    original_masks = read_masks(project.output_directory / "default/masks")
    assert project.run_snakemake("--forcerun", "reid").computed == list_pairs(
        ["reid", "tracks"], "ab"
    )
    assert are_masks_equal(original_masks, read_masks(project.output_directory / "default/masks"))


def test_damaged_shard_is_an_error_once_and_then_recomputed(project):
    for path in project.output_directory.glob("cache/tracklets/*/*.h5"):
        path.write_bytes(path.read_bytes()[:-99])
    assert "missing or damaged" in project.run_snakemake(fails=True).output
    assert list_pairs(["tracklets"], "ab") <= project.run_snakemake().computed
