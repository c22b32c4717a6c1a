import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from vosflow.cli import main
from vosflow.cli.config_overrides import build_raw_config
from vosflow.config import yaml_loader
from vosflow.config.documentation import render_config_file, render_settings_page
from vosflow.config.merging import load_settings
from vosflow.config.presets import PRESETS, STUDIES
from vosflow.config.sweeps import expand_sweep
from vosflow.errors import VosflowError
from vosflow.planning import environment
from vosflow.utils.paths import WORKFLOW_DIRECTORY

FORMATS_DIRECTORY = Path(__file__).parents[1] / "formats"
EXTERNAL = "support.color_backend:ColorDetector"


def load_config_file(path, *assignments):
    return load_settings(build_raw_config(path, assignments))


def test_generated_files_have_not_drifted():
    assert (WORKFLOW_DIRECTORY / "config.yaml").read_text() == render_config_file(), (
        "run `make docs`"
    )
    assert (WORKFLOW_DIRECTORY / "docs/settings.md").read_text() == render_settings_page(), (
        "run `make docs`"
    )


@pytest.mark.parametrize("preset", PRESETS)
def test_config_yaml_leaves_each_preset_as_it_is(preset):
    document = yaml_loader.parse_yaml(render_config_file(), "") | {"preset": preset}
    assert load_settings(document) == load_settings({"preset": preset})


def test_the_paper_presets_use_the_papers_values():
    paper, onavos = (
        load_settings({"preset": "paper"}),
        load_settings({"preset": "onavos-paper"}).onavos,
    )
    assert (paper.tracks.min_length, paper.tracks.max_distance, paper.detections.max_step) == (
        3,
        None,
        1,
    )
    assert (onavos.first_steps, onavos.test_views, onavos.members, onavos.bank) == (
        500,
        10,
        4,
        None,
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_with_windows_encoding_and_line_endings(tmp_path, encoding):
    text = "name: 007  # é\r\nvideos: [no]\r\nflow:\r\ntracklets.min_iou: 1\r\n"
    text += "masks:\r\n    sam2: {learning_rate: 1e-3, steps: 010}\r\n"
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    settings = load_config_file(tmp_path / "c.yaml", "tracks.min_length=2")
    assert (settings.name, settings.videos, settings.tracklets.min_iou) == ("007", ["no"], 1)
    assert (
        settings.masks.sam2.learning_rate,
        settings.masks.sam2.steps,
        settings.tracks.min_length,
    ) == (0.001, 10, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "tracks: {similarity_wieght: 1}",
            "tracks.similarity_wieght (did you mean similarity_weight?)",
        ),
        ("tracks: {similarity_weight: 2}", "tracks.similarity_weight: Input should be less than"),
        ("tracks: {similarity_weight: nan}", "tracks.similarity_weight"),
        (
            "flow: {backend: dsi}",
            "flow.backend: Input should be 'dis', 'matching' or 'ptlflow', not 'dsi'",
        ),
        ("flow: {backend: 'nowhere:Flow'}", "nowhere:Flow could not be imported"),
        (
            f"detections: {{backend: '{EXTERNAL}', options: {{margin: -1}}}}",
            "margin: Input should be greater",
        ),
        (f"detections: {{backend: '{EXTERNAL}', options: {{margins: 1}}}}", "unknown key margins"),
        ("preset: fats", "preset: must be one of"),
        ("name: ../up", "name: must be a plain"),
        ("name: a\nname: b", "line 2: name is given twice"),
        ("a: &x [1]\nb: *x", "aliases"),
        ("tracks:\n\tmin_length: 1", "not valid YAML"),
        ("#" * 2**21, "larger than the limit"),
        ("input: nowhere", "nowhere: no such file or directory"),
        ("sweep: {grid: {tracks.min_length: [1, 0]}}", "variant tracks.min_length=0"),
        ("sweep: {variants: {a: {out: b}}}", "out cannot differ"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_config_gets_one_message(tmp_path, capsys, monkeypatch, text, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.yaml").write_text(text)
    assert main(["run", "--config", "c.yaml"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "results").exists()


def test_a_sweep_lists_its_runs():
    grid = {"tracks.min_length": [1, 2], "tracklets.min_iou": [0.1, 0.2]}
    sweep = {"grid": grid, "variants": {"v1.0": {"preset": "fast", "tracks.min_length": 7}}}
    runs = expand_sweep({"sweep": sweep, "baseline": True, "tracks": {"max_overlap": 0.3}})
    assert [run.name for run in runs[:3]] == ["default", "default-v1.0", "default-onavos"]
    assert [run.tracks.min_length for run in runs] == [1, 7, 1, 1, 1, 2, 2]
    assert {run.tracks.max_overlap for run in runs} == {0.3}
    assert all(len(expand_sweep({"sweep.study": study})) > 3 for study in STUDIES)
    with pytest.raises(VosflowError, match="limit of 500 runs"):
        expand_sweep({"sweep": {"grid": {key: list(range(1, 99)) for key in grid}}})


def test_init_never_overwrites(tmp_path):
    assert main(["init", str(tmp_path)]) == 0
    assert load_config_file(tmp_path / "config.yaml") == load_settings({})
    assert main(["init", str(tmp_path)]) == 1


def test_planning_imports_no_torch():
    code = "import sys, vosflow.cli.commands, vosflow.planning.snakemake_adapter; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    "path", sorted((FORMATS_DIRECTORY).glob("config-1*.yaml")), ids=lambda path: path.name
)
def test_config_files_of_the_first_release_load(path):
    stored = yaml_loader.read_yaml(path)
    settings = load_config_file(path)
    assert settings.preset == stored["preset"]
    assert settings.tracks.similarity_weight == 0.8


def test_default_environment_pins_agree_with_the_package():
    project = tomllib.loads((WORKFLOW_DIRECTORY / "pyproject.toml").read_text())["project"]
    requirements = {item.name: item for item in map(Requirement, project["dependencies"])}
    pins = environment._read_pinned_versions(
        "default", (*environment.ARRAY_LIBRARIES, *environment.NETWORK_LIBRARIES)
    )
    assert set(pins) == {*environment.ARRAY_LIBRARIES, *environment.NETWORK_LIBRARIES}
    assert all(version in requirements[name].specifier for name, version in pins.items())
