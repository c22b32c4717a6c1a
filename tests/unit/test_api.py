"""The Python interface, with the workflow replaced by an in-process export of true masks."""

import pickle
import shutil
import subprocess
import sys
from io import BytesIO

import numpy as np
import pandas
import pytest
import torch
from PIL import Image
from support.finished_runs import get_clicks, write_finished_run, write_source
from support.synthetic_data import SHAPE, generate_scene

import vosflow
from vosflow import api
from vosflow.config.merging import load_settings
from vosflow.planning.input_index import read_inputs
from vosflow.structures import rle

FRAMES = np.array([generate_scene(frame)[0] for frame in range(5)])
LABELS = generate_scene(0)[1]
BOXES = np.array([[14, 14, 47, 47], [90, 56, 118, 84]], np.float32)


class LaunchedError(Exception):
    """Stops `segment` where it would launch the workflow."""


@pytest.fixture
def read_sequence(tmp_path, monkeypatch):
    """Return a function that gives the VideoSequence which `segment` would process."""

    def stop_launch(raw_config, cores):
        raise LaunchedError(raw_config)

    def read(video, **options):
        with pytest.raises(LaunchedError) as launch:
            vosflow.segment(video, out=tmp_path, **options)
        (sequence,) = read_inputs(load_settings(launch.value.args[0])).sequences.values()
        return sequence

    monkeypatch.setattr(api, "launch_workflow", stop_launch)
    return read


def get_prompt_labels(sequence):
    return sum(prompt.object * rle.decode(prompt.mask, SHAPE) for prompt in sequence.prompts)


FRAME_FORMS = {
    "array": lambda: FRAMES,
    "list": lambda: list(FRAMES),
    "generator": lambda: (frame for frame in FRAMES),
    "reversed view": lambda: FRAMES[..., ::-1].copy()[..., ::-1],
    "rgba": lambda: np.concatenate([FRAMES, FRAMES[..., :1]], axis=-1),
    "float": lambda: FRAMES / 255,
    "int64": lambda: FRAMES.astype(np.int64),
    "pillow": lambda: [Image.fromarray(frame) for frame in FRAMES],
    "tensor": lambda: torch.from_numpy(FRAMES).permute(0, 3, 1, 2),
    "tensor with gradients": lambda: (torch.from_numpy(FRAMES) / 255).requires_grad_(),
}


@pytest.mark.parametrize("form", FRAME_FORMS)
def test_frames_reach_the_workflow_unchanged(read_sequence, form):
    sequence = read_sequence(FRAME_FORMS[form](), mask=LABELS)
    assert np.array_equal(list(sequence.video.read(range(len(sequence.video)))), FRAMES)


def test_grayscale_frames_become_rgb(read_sequence):
    sequence = read_sequence(FRAMES[..., 0], mask=LABELS)
    assert np.array_equal(sequence.video.read_frame(3), FRAMES[3][..., [0, 0, 0]])


def test_stored_frames_are_named_by_their_content(read_sequence):
    first = read_sequence(FRAMES, mask=LABELS)
    assert read_sequence(list(FRAMES), mask=LABELS).file_signature == first.file_signature
    assert read_sequence(FRAMES[:4], mask=LABELS).name != first.name


INSTANCES = np.array([LABELS == 1, LABELS == 2])
MASK_FORMS = {
    "labels": (LABELS, LABELS),
    "sparse ids": (100 * LABELS.astype(np.int64), 100 * LABELS),
    "tensor": (torch.from_numpy(LABELS).float()[None], LABELS),
    "pillow": (Image.fromarray(LABELS), LABELS),
    "bool": (INSTANCES[1], INSTANCES[1]),
    "0 and 255": (255 * INSTANCES[1].astype(np.uint8), INSTANCES[1]),
    "probabilities": (0.2 + 0.6 * INSTANCES[1], INSTANCES[1]),
    "logits": (torch.from_numpy(0.5 * INSTANCES[1] - 0.25).bfloat16(), INSTANCES[1]),
    "instances": (INSTANCES, LABELS),
    "instances with a channel": (torch.from_numpy(INSTANCES)[:, None], LABELS),
    "nested instances": (np.array([INSTANCES[0], LABELS > 0]), LABELS),
}


@pytest.mark.parametrize("form", MASK_FORMS)
def test_masks_reach_the_workflow_as_object_ids(read_sequence, form):
    mask, expected = MASK_FORMS[form]
    assert np.array_equal(get_prompt_labels(read_sequence(FRAMES, mask=mask)), expected)


@pytest.mark.parametrize(
    "prompts",
    [
        BOXES,
        torch.from_numpy(BOXES),
        list(BOXES),
        [{"box": BOXES[:1]}, {"box": tuple(torch.from_numpy(BOXES)[1])}],
    ],
)
def test_boxes_may_be_arrays(read_sequence, prompts):
    sequence = read_sequence(FRAMES, prompts=prompts)
    assert [list(prompt.box) for prompt in sequence.prompts] == BOXES.tolist()
    assert list(sequence.objects) == [1, 2]


def test_prompt_items_and_settings_may_hold_numpy_values(read_sequence):
    prompts = [
        {"object": np.str_("disc"), "points": np.array([[30, 30]]), "exclude": np.array([5, 6])},
        {"object": np.int64(7), "frame": np.int64(2), "mask": INSTANCES[1]},
    ]
    sequence = read_sequence(FRAMES, prompts=prompts, settings={"frames.fps": np.float32(10)})
    disc, square = sequence.prompts
    assert (sequence.objects[disc.object], disc.points, disc.exclude) == (
        "disc",
        [(30, 30)],
        [(5, 6)],
    )
    assert (square.object, square.frame, square.mask) == (7, 2, rle.encode(INSTANCES[1]))
    assert sequence.video.times[1] == 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"video": FRAMES[0]}, "is one image"),
        ({"video": []}, "has no frames"),
        ({"video": 5}, "got int"),
        ({"video": [FRAMES[0], FRAMES[1, :50]]}, r"video\[1\]: is uint8 of shape \(50, 128, 3\)"),
        ({"video": np.zeros((2, 8, 8, 5))}, "1, 3 or 4 channels"),
        ({"video": [None]}, "expected numbers"),
        ({"mask": None}, "no object is marked"),
        ({"mask": 0 * LABELS}, "is empty"),
        ({"mask": 300 * LABELS.astype(int)}, "values from 0 to 600"),
        ({"mask": np.full(SHAPE, np.nan)}, "NaN"),
        ({"mask": np.array([LABELS, LABELS])}, "exactly one object"),
        ({"mask": INSTANCES[[0, 0]]}, "cover it completely"),
        ({"prompts": [{"box": BOXES}]}, "item of its own"),
    ],
)
def test_invalid_arrays_are_refused_before_the_launch(read_sequence, tmp_path, options, message):
    with pytest.raises(vosflow.VosflowError, match=message):
        vosflow.segment(**{"video": FRAMES, "mask": LABELS, "out": tmp_path} | options)
    assert not list(tmp_path.rglob("*.npy"))


@pytest.fixture
def run_directory(tmp_path):
    config = {"input": write_source(tmp_path / "clip"), "out": tmp_path, "clicks": get_clicks()}
    write_finished_run(config | {"outputs.units_per_pixel": 0.5})
    return tmp_path / "default"


def test_result_is_short_to_print_and_has_a_notebook_image(run_directory):
    result = pickle.loads(pickle.dumps(vosflow.load(run_directory)))
    assert isinstance(result, vosflow.Result)
    assert repr(result) == (
        "Result(video='clip', frames=16, shape=(96, 128), objects={1: 'disc', 2: 'square'})"
    )
    assert Image.open(BytesIO(result._repr_png_())).size == (3 * SHAPE[1], SHAPE[0])


def test_dataframe_equals_the_csv(run_directory):
    table = vosflow.load(run_directory).to_dataframe()
    expected = pandas.read_csv(run_directory / "tracks/clip.csv", dtype={"frame": str})
    pandas.testing.assert_frame_equal(table, expected, check_dtype=False, atol=1e-3)
    assert table["speed"].median() == pytest.approx(0.5 * 2 * 24)


def test_rendered_frame_falls_back_to_the_overlay_and_then_to_gray(run_directory, tmp_path):
    def measure_differences():
        """Return the mean change from the source frame, in the square and in the background."""
        rendered = vosflow.load(run_directory).render_frame(-1)
        assert (rendered.shape, rendered.dtype) == ((*SHAPE, 3), np.uint8)
        difference = np.abs(rendered.astype(int) - source)
        return difference[60:80, 64:84].mean(), difference[86:].mean()

    source = np.asarray(Image.open(tmp_path / "clip/00015.jpg"))
    square, background = measure_differences()
    assert square > 25
    assert background == 0
    shutil.rmtree(tmp_path / "clip")
    square, background = measure_differences()
    assert square > 25
    assert 0 < background < 5
    shutil.rmtree(run_directory / "overlays")
    assert measure_differences()[1] > 10


def test_unknown_runs_videos_objects_and_frames_are_named(run_directory, tmp_path):
    with pytest.raises(vosflow.VosflowError, match="no finished run"):
        vosflow.load(tmp_path)
    with pytest.raises(vosflow.VosflowError, match=r"no result for the video other \(it has clip"):
        vosflow.load(run_directory, "other")
    result = vosflow.load(run_directory, "clip")
    assert np.array_equal(result.mask(np.int64(0), "square"), result.labels(0) == 2)
    with pytest.raises(KeyError, match="'dog'"):
        result.mask(0, "dog")
    with pytest.raises(IndexError, match="16 frames"):
        result.render_frame(16)


def test_dir_lists_the_interface_without_importing_numpy():
    code = "import sys, vosflow; print(*dir(vosflow), 'numpy' in sys.modules)"
    names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    public = [name for name in names if not name.startswith("__")]
    assert public == ["Result", "VosflowError", "load", "load_stage", "segment", "False"]
