"""J, F, and each benchmark's rules for which frames count."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image
from support.synthetic_data import (
    generate_scene,
    save_image,
    write_davis,
    write_lvos,
    write_sav,
    write_vost,
)

from vosflow.config.merging import load_settings
from vosflow.data.dataset_discovery import discover_videos
from vosflow.data.ground_truth import GroundTruth
from vosflow.errors import VosflowError
from vosflow.evaluation.aggregation import (
    MEASURES,
    ObjectMetrics,
    compute_confidence_interval,
    compute_decay,
    summarize_metrics,
)
from vosflow.evaluation.metrics import compute_boundary_accuracy, compute_region_similarity
from vosflow.evaluation.scoring import evaluate_masks, score_video
from vosflow.planning.input_index import read_inputs
from vosflow.structures.mask_ops import compute_boundary


def draw_square(left):
    mask = np.zeros((300, 400), bool)
    mask[100:200, left : left + 100] = True
    return mask


def convert_masks(source_directory, target_directory, convert, indexed=True):
    """Write convert(labels, frame_index) for each PNG in the source's video directories."""
    for video_directory in list(source_directory.iterdir()):
        for index, path in enumerate(sorted(video_directory.glob("*.png"))):
            labels = convert(np.array(Image.open(path)), index)
            save_image(target_directory / video_directory.name / path.name, labels, indexed)
    return target_directory


def list_scored_frames(root):
    [source] = discover_videos(root)
    names = [path.stem for path in sorted(source.frames.iterdir())]
    metrics = score_video(GroundTruth(source), names, lambda index: generate_scene(index)[1])
    return {key: metrics.frame[metrics.object == key].tolist() for key in (1, 2)}


@pytest.mark.parametrize("measure", [compute_region_similarity, compute_boundary_accuracy])
def test_empty_masks(measure):
    empty, square = np.zeros((300, 400), bool), draw_square(9)
    assert (measure(empty, empty), measure(empty, square), measure(square, empty)) == (1, 0, 0)


def test_boundaries_match_within_the_radius():
    assert compute_region_similarity(draw_square(100), draw_square(150)) == pytest.approx(1 / 3)
    assert compute_boundary_accuracy(draw_square(100), draw_square(104)) == 1
    assert compute_boundary_accuracy(draw_square(100), draw_square(105)) < 0.6


def test_boundary_at_the_last_row_and_column():
    corner = np.array([[0, 0, 0], [0, 0, 0], [0, 0, 1]], bool)
    assert compute_boundary(corner).astype(int).tolist() == [[0, 0, 0], [0, 1, 1], [0, 1, 0]]


def test_decay_on_long_videos():
    assert compute_decay(np.arange(5.0)) == 0.5 - 3.5
    assert compute_decay(np.repeat([1.0, 0.0], 500)) == 1


def test_davis_scores_after_the_first_mask_and_before_the_last_frame(tmp_path):
    root = write_davis(tmp_path / "davis", length=5)
    annotations = root / "Annotations/480p"
    convert_masks(annotations, annotations, lambda labels, index: labels if index else labels % 2)
    assert list_scored_frames(root) == {1: [1, 2, 3], 2: [2, 3]}


def test_youtube_vos_scores_the_last_frame(tmp_path):
    root = write_lvos(tmp_path / "vos")
    (root / "val/val_meta.json").unlink()
    (root / "val/meta.json").write_text('{"videos": {"first": {}}}')
    assert list_scored_frames(root) == {1: [1, 2, 3], 2: [1, 2, 3]}


def test_lvos_scores_each_frame_range_without_its_end(tmp_path):
    root = write_lvos(tmp_path / "lvos", length=6, frame_ranges={1: (0, 25), 2: (5, 15)})
    assert list_scored_frames(root) == {1: [0, 1, 2, 3, 4], 2: [1, 2]}


def test_sav_scores_the_inner_annotated_frames_of_each_object(tmp_path):
    root = write_sav(tmp_path / "sav_val", length=9)
    annotations = root / "Annotations_6fps"
    (annotations / "first/001/00000.png").unlink()
    assert list_scored_frames(root) == {1: [2, 4, 6], 2: [4, 6]}
    predictions = shutil.copytree(annotations, tmp_path / "predictions")
    shutil.copy(predictions / "first/000/00004.png", predictions / "first/001")
    assert [metrics.jf for metrics in evaluate_masks(root, predictions)] == [1, 0.5]


def test_vost_reports_the_last_quarter(tmp_path):
    root = write_vost(tmp_path / "vost", length=10)
    predictions = convert_masks(
        root / "Annotations", tmp_path / "predictions", lambda labels, index: labels * (index < 8)
    )
    summary = summarize_metrics(evaluate_masks(root, predictions))
    assert (summary["J-Mean"], summary["J-Last"]) == (7 / 8, 1 / 2)


def test_overall_weighs_seen_and_unseen_equally():
    objects = [
        ObjectMetrics(f"v{i}", 1, dict.fromkeys(MEASURES, float(i < 3)), i < 3) for i in range(4)
    ]
    summary = summarize_metrics(objects)
    assert (summary["J&F-Mean"], summary["Overall"], summary["J-Unseen"]) == (0.75, 0.5, 0)
    low, high = compute_confidence_interval(objects)
    assert low < 0.75 < high


def test_missing_prediction_is_named(tmp_path):
    root = write_davis(tmp_path / "davis")
    save_image(tmp_path / "masks/first/00001.png", generate_scene(1)[1], indexed=True)
    with pytest.raises(VosflowError, match=r"00002\.png: missing"):
        evaluate_masks(root, tmp_path / "masks")
    save_image(tmp_path / "masks/first/00002.png", generate_scene(2)[1] % 2, indexed=True)
    assert summarize_metrics(evaluate_masks(root, tmp_path / "masks"))["J&F-Mean"] == 0.75


@pytest.mark.parametrize(
    ("convert", "indexed"),
    [
        (lambda mask: np.uint8(mask) * 255, False),
        (lambda mask: np.uint8(mask) * 255, True),
        (lambda mask: mask, False),
        (lambda mask: np.uint16(mask) * 65535, False),
        (lambda mask: np.dstack([np.uint8(mask) * 255] * 3), False),
    ],
)
def test_binary_predictions_match_the_only_object(tmp_path, convert, indexed):
    root = write_davis(tmp_path / "davis")
    annotations = root / "Annotations/480p"
    predictions = convert_masks(
        annotations, tmp_path / "predictions", lambda labels, _: convert(labels == 2), indexed
    )
    with pytest.raises(VosflowError, match="only 0 and 255, which cannot tell 2 objects apart"):
        evaluate_masks(root, predictions)
    convert_masks(annotations, annotations, lambda labels, _: labels * (labels == 2))
    assert [metrics.jf for metrics in evaluate_masks(root, predictions)] == [1]


def test_predictions_with_other_ids_are_refused(tmp_path):
    root = write_davis(tmp_path / "davis")
    predictions = convert_masks(
        root / "Annotations/480p", tmp_path / "predictions", lambda labels, _: 100 * labels
    )
    with pytest.raises(VosflowError, match=r"values 100, 200, but .* ids are 1, 2"):
        evaluate_masks(root, predictions)


def test_run_and_evaluate_skip_the_same_videos(tmp_path, caplog):
    root = write_davis(tmp_path / "davis", ("complete", "one-mask", "two-masks"))
    annotations = root / "Annotations/480p"
    for path in *annotations.glob("one-mask/*[123].png"), *annotations.glob("two-masks/*[23].png"):
        path.unlink()
    sequences = read_inputs(load_settings({"input": root, "out": tmp_path})).sequences.values()
    assert [sequence.name for sequence in sequences if sequence.ground_truth_hash] == ["complete"]
    assert {metrics.video for metrics in evaluate_masks(root, annotations)} == {"complete"}
    assert "one-mask, two-masks" in caplog.text


def test_scores_equal_those_of_vos_benchmark(tmp_path):
    benchmark = pytest.importorskip("vos_benchmark.benchmark")
    root, random = write_davis(tmp_path / "davis", ("a", "b"), length=12), np.random.default_rng(0)
    annotations = root / "Annotations/480p"
    # Object 2 is occluded on frames 4 and 5.
    convert_masks(annotations, annotations, lambda labels, i: labels % 2 if i in (4, 5) else labels)

    def distort(labels, index):
        shifted = np.roll(labels, random.integers(-6, 7, 2) + 60 * (index == 9), (0, 1))
        return np.where(random.random(labels.shape) < 0.002, np.uint8(2), shifted) * (
            index not in (5, 7)
        )

    predictions = convert_masks(annotations, tmp_path / "predictions", distort)
    evaluate_video = benchmark.VideoEvaluator(annotations, predictions)
    objects = evaluate_masks(root, predictions)
    assert len(objects) == 4
    for metrics in objects:
        _, j, f = evaluate_video(metrics.video)
        actual = [100 * metrics.measures[name] for name in ("J-Mean", "F-Mean")]
        assert actual == pytest.approx([j[metrics.object], f[metrics.object]], abs=1e-9)
        assert 0.1 < metrics.jf < 0.9


def test_published_scores_of_stm(shared):
    objects = evaluate_masks(shared / "davis-24fps", shared / "reference/stm-masks")
    _, *expected = csv.reader((shared / "reference/stm-published.csv").read_text().splitlines())
    assert expected == [
        [f"{item.video}_{item.object}", *(f"{item.measures[name]:.3f}" for name in MEASURES[:2])]
        for item in objects
    ]
