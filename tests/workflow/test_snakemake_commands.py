"""Snakemake's own commands do what its manual says."""

import os
import re
import zipfile

import pytest
from filelock import FileLock
from support.cli_runner import STAGES, TINY
from support.project_copy import ProjectCopy, change_setting
from support.synthetic_data import read_masks

from vosflow.cli.conda_bootstrap import add_conda_to_path
from vosflow.utils.hardware import get_memory_mb
from vosflow.utils.paths import get_user_cache

shares_project = pytest.mark.xdist_group("snakemake_commands")


def find_job(output, rule):
    [job] = re.findall(rf"(?ms)^rule {rule}:$.*?^    resources: .*?$", output)
    return job


@shares_project
@pytest.mark.parametrize("option", ["--dag", "--rulegraph"])
def test_graphs_show_the_stages_and_their_edges(project, option):
    graph = project.run_snakemake(option, cores=None).output
    names = dict(re.findall(r'(\d+)\[label = "(\w+)', graph))
    edges = {
        (names[source], names[target]) for source, target in re.findall(r"(\d+) -> (\d+)", graph)
    }
    assert {source for source, target in edges if target == "tracks"} == {
        "masks",
        "tracklets",
        "reid",
        "flow",
    }
    assert {source for source, target in edges if target == "masks"} == {"detections", "flow"}


@shares_project
def test_summary_lists_the_real_files(project):
    summary = project.run_snakemake("--summary", cores=None).output
    assert re.search(r"results/cache/masks/\w+/\w+\.h5\t.*\tmasks\t", summary)
    assert re.search(r"results/default/report\.html\t.*\treport\t", summary)


@shares_project
def test_report_shows_scores_and_figures(project):
    project.run_snakemake("--report", "report.zip", cores=None)
    with zipfile.ZipFile(project.root / "report.zip") as archive:
        names = {name.rsplit("/", 1)[-1] for name in archive.namelist() if "/data/" in name}
    assert names >= {"scores.csv", "scores.svg", "report.html"}


@shares_project
def test_logs_name_the_videos(project):
    [log] = project.output_directory.glob("cache/workflow/logs/masks/*/*.log")
    assert "videos: a, b" in log.read_text()


@shares_project
def test_result_files_are_targets(project):
    with project.edit_file(*change_setting("tracks.similarity_weight", 0.6)):
        assert project.run_snakemake("-n", "results/default/report.html").stages == {"tracks"}
        assert project.run_snakemake("-n", "results/default/tracks/a.csv").stages == {"tracks"}


@shares_project
def test_threads_and_resources_can_be_set_and_memory_is_limited(project):
    options = (
        "--set-threads",
        "flow=3",
        "--set-resources",
        "flow:mem_mb=1234",
        "reid:mem_mb=99000000",
    )
    with project.edit_file(*change_setting("flow.dis.side", 70)):
        output = project.run_snakemake("-n", *options).output
    assert "--threads 3" in project.run_snakemake("-n", "-p", "--forcerun", "flow", *options).output
    assert "mem_mb=1234," in find_job(output, "flow")
    assert f"mem_mb={get_memory_mb()}," in find_job(output, "reid")


@shares_project
@pytest.mark.parametrize(("style", "resource"), [("gpus", "gpu=1"), ("gres", "gres=gpu:1")])
def test_only_networks_request_a_gpu(project, style, resource):
    config = f"compute={{slurm_gpus: {style}}}", "reid={backend: dinov2}"
    result = project.run_snakemake("-n", "--forceall", "--config", *config)
    assert [stage for stage in STAGES if resource in find_job(result.output, stage)] == ["reid"]


@shares_project
def test_dry_run_needs_no_lock_and_real_run_does(project):
    with FileLock(project.output_directory / "cache/workflow/lock"):
        assert project.run_snakemake("-n", "--forcerun", "tracks").stages == {"tracks"}
        assert (
            "another run is live"
            in project.run_snakemake("--forcerun", "tracks", fails=True).output
        )


@shares_project
def test_two_studies_both_run(project):
    result = project.run_snakemake(
        "-n",
        "ablation",
        "paper_swaps",
        "--config",
        "training={videos: davis, split: val}",
        "--use-conda",
        "--conda-prefix",
        str(get_user_cache() / "envs"),
        environment=add_conda_to_path(os.environ),
    )
    assert "results/default-1-detector/report.html" in result.output
    assert "results/default-masks/report.html" in result.output
    assert result.rules.count("comparison") == 1


@shares_project
def test_lint_is_clean(project):
    assert "good condition" in project.run_snakemake("--lint", cores=None).output


@shares_project
def test_module_example_depends_on_our_files(project):
    project.run_snakemake(
        "--snakefile",
        "examples/module/Snakefile",
        "--configfile",
        "config.yaml",
        "--config",
        "video=a",
        "--workflow-profile",
        "profiles/default",
    )
    assert (project.root / "mean_areas/a.txt").read_text().split()[::2] == ["1", "2"]


@shares_project
def test_delete_all_output_deletes_shards_and_report(project):
    [shard] = project.output_directory.glob("cache/masks/*/*.h5")
    project.run_snakemake("--delete-all-output")
    assert not shard.exists()
    assert not (project.output_directory / "default/report.html").exists()


def test_default_backends_run_with_use_conda(tmp_path):
    project = ProjectCopy(tmp_path, TINY)
    options = "--use-conda", "--conda-prefix", str(get_user_cache() / "envs")
    result = project.run_snakemake(*options, environment=add_conda_to_path(os.environ))
    assert result.output.count("Activating conda environment") >= len(STAGES)
    assert read_masks(project.output_directory / "default/masks/a")["00002.png"].max() == 2
