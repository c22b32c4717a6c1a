"""examples/segment_arrays.py on the real networks, and the tools that open its run."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.export_runner import decode_video, read_csv
from support.synthetic_data import save_image
from typer.testing import CliRunner

import vosflow
from vosflow.cli.commands import app
from vosflow.inspection import INSPECTABLE_STAGES, inspect_stage
from vosflow.outputs.visualization import get_object_color
from vosflow.structures import rle

pytestmark = pytest.mark.xdist_group("python_example")
EXAMPLE_PATH = Path(__file__).parents[2] / "examples/segment_arrays.py"
FRAME_COUNT, SHAPE = 8, (200, 300)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("example")
    subprocess.run([sys.executable, EXAMPLE_PATH, output_directory], check=True)
    return output_directory / "coins"


def test_example_measures_the_true_speed(run_directory):
    table = vosflow.load(run_directory).to_dataframe()
    speeds = table.groupby("name")["speed"].median().to_dict()
    assert speeds == pytest.approx({"upper": 100, "lower": 100}, rel=0.05)
    assert Image.open(run_directory.with_suffix(".png")).size == SHAPE[::-1]


def test_stage_tables_need_no_cache_key(run_directory):
    result, masks = vosflow.load(run_directory), vosflow.load_stage(run_directory, "masks")
    assert set(masks["frame"]) == set(range(FRAME_COUNT))
    for stage, column in ("tracklets", "tracklet"), ("reid", "vector"), ("selection", "verdict"):
        table = vosflow.load_stage(run_directory, stage, result.video)
        assert table[column].notna().all()
        assert table["mask"].equals(masks["mask"])
    tracks = vosflow.load_stage(run_directory, "tracks")
    row = tracks.iloc[-1]
    mask = rle.decode(row["mask"], tracks.attrs["shape"])
    assert np.array_equal(mask, result.mask(row["frame"], row["object"]))
    assert masks.attrs["units"]["left"] == "pixel"


def test_flow_table_gives_offsets_in_frame_pixels(run_directory):
    flow = vosflow.load_stage(run_directory, "flow")
    for column, expected in ("to_next", (-4, 0)), ("to_previous", (4, 0)):
        offset = np.median(np.asarray(flow[column][3]), axis=(0, 1))
        assert offset == pytest.approx(expected, abs=0.3)
    assert flow["to_next"].isna().tolist() == [False] * (FRAME_COUNT - 1) + [True]


@pytest.mark.parametrize(
    ("stage", "message"), [("mask", "expected one of"), ("scores", "has no stage scores")]
)
def test_unknown_or_missing_stage_is_an_error(run_directory, stage, message):
    with pytest.raises(vosflow.VosflowError, match=message):
        vosflow.load_stage(run_directory, stage)


@pytest.mark.parametrize("stage", INSPECTABLE_STAGES)
def test_inspect_colors_the_grayscale_frame(run_directory, stage):
    image = np.asarray(Image.open(inspect_stage(run_directory, stage, frame="0")), float)
    scale = image.shape[0] / SHAPE[0]
    color = image[int(34 * scale), int(206 * scale)]  # the center of object 1
    assert np.ptp(color) > 20
    if stage not in ("flow", "tracklets"):
        assert color.argmax() == np.argmax(get_object_color(1))
    background = image[int(170 * scale), int(260 * scale)]
    assert (np.ptp(background) > 20) == (stage == "flow")


def test_inspect_command_writes_a_new_video_each_time(run_directory):
    arguments = ["inspect", str(run_directory), "tracklets"]
    first, second = (CliRunner().invoke(app, arguments).stdout.strip() for _ in range(2))
    assert first != second
    times, _ = decode_video(second)
    assert times == pytest.approx(np.arange(FRAME_COUNT) / 25)


def test_external_masks_are_compared_with_a_finished_run(run_directory, tmp_path):
    video = vosflow.load(run_directory).video
    shutil.copytree(run_directory / "masks", tmp_path / "masks")
    save_image(tmp_path / f"masks/{video}/00005.png", np.zeros(SHAPE, np.uint8), indexed=True)
    arguments = ["run", "--config", str(run_directory / "config.yaml")]
    arguments += ["--set", f"sweep.external={{other: {tmp_path / 'masks'}}}"]
    assert "comparison.csv" in CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    (row,) = read_csv(run_directory / "comparison/videos.csv")
    assert (row["frames"], float(row["agreement"])) == ("00005", 1 - 1 / FRAME_COUNT)
    assert (run_directory / row["image"]).is_file()
