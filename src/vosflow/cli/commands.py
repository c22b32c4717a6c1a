"""One function for each command. Each imports only what it needs, so that all start quickly."""

import shutil
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer, echo

from vosflow.cli import options
from vosflow.cli.config_overrides import build_raw_config
from vosflow.errors import VosflowError
from vosflow.utils.paths import METADATA_DIRECTORY, WORKFLOW_DIRECTORY

app = Typer(
    help="Every object's mask on every frame of a video.",
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command("plan", help="Say what `run` would compute, and why.")
@app.command("run", help="Segment a video or a dataset.")
def run_or_plan(
    context: Context,
    input_path: options.Input = None,
    masks: options.Masks = None,
    boxes: options.Boxes = None,
    points: options.Points = None,
    prompts: options.Prompts = None,
    split: options.Split = None,
    videos: options.Videos = None,
    preset: options.Preset = None,
    assignments: options.Assignments = None,
    config: options.Config = None,
    out: options.Out = None,
    name: options.Name = None,
    cores: options.Cores = None,
    use_conda: options.UseConda = False,
    profile: options.Profile = None,
) -> None:
    values = {"input": input_path, "mask": masks, "prompts": prompts, "split": split}
    values |= {"videos": videos, "preset": preset, "name": name, "out": out}
    raw_config = build_raw_config(config, assignments, values, boxes, points)
    if context.info_name == "run":
        from vosflow.cli.launcher import launch_workflow
        from vosflow.outputs.summary import format_summary

        echo(format_summary(launch_workflow(raw_config, cores, use_conda, profile)))
        return
    from vosflow.cli.launcher import is_local_profile
    from vosflow.planning.config_diff import explain_plan
    from vosflow.planning.environment import Deployment
    from vosflow.planning.input_index import describe_inputs
    from vosflow.planning.workflow_plan import WorkflowPlan

    deployment = Deployment(
        use_conda, has_default_libraries=True, is_local=is_local_profile(profile)
    )
    plan = WorkflowPlan(raw_config, deployment)
    lines = [f"{video} would be skipped: {error}" for video, error in plan.input_errors.items()]
    lines += explain_plan(plan)
    echo(
        "\n".join([*map(describe_inputs, plan.inputs.values()), *lines])
        if lines
        else "Nothing to do."
    )


@app.command("annotate")
def annotate_video(
    video: Annotated[str, Argument(metavar="VIDEO")],
    masks: options.Masks = None,
    boxes: options.Boxes = None,
    points: options.Points = None,
    prompts: options.Prompts = None,
    preset: options.Preset = None,
    assignments: options.Assignments = None,
    config: options.Config = None,
    out: options.Out = None,
    name: options.Name = None,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 for any free port.")] = 0,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Only print the page's address.")
    ] = False,
) -> None:
    """Click on objects in a local page, and correct results."""
    from vosflow.annotator.server import serve

    values = {
        "input": video,
        "mask": masks,
        "prompts": prompts,
        "preset": preset,
        "name": name,
        "out": out,
    }
    serve(
        build_raw_config(config, assignments, values, boxes, points),
        port,
        open_browser=not no_browser,
    )


@app.command("evaluate")
def evaluate_directory(
    dataset: Annotated[Path, Argument(metavar="DATASET")],
    masks: Annotated[Path, Argument(metavar="MASKS", help="Holds <video>/<frame>.png.")],
    split: options.Split = None,
    videos: options.Videos = None,
    year: Annotated[
        int | None, Option(min=2016, max=2017, help="The DAVIS edition. Default: the newest there.")
    ] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write each object's scores.")] = None,
) -> None:
    """Score a directory of masks against a dataset's ground truth."""
    from vosflow.evaluation.aggregation import summarize_metrics
    from vosflow.evaluation.scoring import evaluate_masks
    from vosflow.outputs.csv_writer import write_scores
    from vosflow.outputs.summary import format_scores
    from vosflow.utils.atomic_write import atomic_write

    objects = evaluate_masks(dataset, masks, split, videos or (), year)
    if csv:
        with atomic_write(csv) as path:
            write_scores(path, objects)
    video_count = len({metrics.video for metrics in objects})
    echo(
        f"{video_count} videos, {len(objects)} objects:  {format_scores(summarize_metrics(objects))}"
    )


@app.command("inspect")
def draw_stage(
    run: Annotated[Path, Argument(metavar="RUN", help="A run's directory: results/default.")],
    stage: Annotated[
        str,
        Argument(
            metavar="STAGE",
            help="prompts, flow, detections, masks, tracklets, selection or tracks.",
        ),
    ],
    video: Annotated[
        str | None, Option(metavar="NAME", help="Needed if the run's input had several videos.")
    ] = None,
    frame: Annotated[
        str | None, Option("--frame", metavar="FRAME", help="Draw only this frame, as a PNG.")
    ] = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Default: a new file in RUN/inspect.")
    ] = None,
) -> None:
    """Draw a stage's flow, candidate masks or tracklets on the frames."""
    from vosflow.inspection import inspect_stage

    echo(inspect_stage(run, stage, video, frame, output))


@app.command("clean")
def clean_cache(
    out: options.Out = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Remove nothing.")] = False,
) -> None:
    """Show the cache's size, and remove what no run's directory uses."""
    from vosflow.planning.garbage_collection import list_cache_entries
    from vosflow.utils.process import acquire_run_lock

    output_directory = Path(out or "results").absolute()
    if not (output_directory / METADATA_DIRECTORY).is_dir():
        raise VosflowError(f"{output_directory}: holds no cache")
    sizes: Counter[tuple[str, bool]] = Counter()
    with acquire_run_lock(output_directory):
        for entry in list(list_cache_entries(output_directory)):
            sizes[entry.stage, entry.is_used] += entry.get_size()
            if not (entry.is_used or dry_run):
                entry.remove()
    echo(f"{'MB':<16}{'in use':>10}{'unused' if dry_run else 'removed':>10}")
    for stage in sorted({stage for stage, _ in sizes}):
        echo(f"{stage:<16}{sizes[stage, True] / 1e6:>10.2f}{sizes[stage, False] / 1e6:>10.2f}")


@app.command("fetch")
def fetch_dataset(
    directory: Annotated[str | None, Argument(metavar="[DIR]", help="Default: data/DAVIS.")] = None,
    url: Annotated[str | None, Option(help="Default: the official address.")] = None,
) -> None:
    """Download and unpack DAVIS 2017 (trainval, 480p)."""
    from vosflow.config.merging import load_settings
    from vosflow.data.davis_download import fetch_davis

    davis = load_settings(
        build_raw_config(options={"davis.folder": directory, "davis.url": url})
    ).davis
    fetch_davis(davis.url, davis.folder.expanduser())
    echo(f"DAVIS is in {davis.folder}")


@app.command("init")
def initialize_directory(directory: Annotated[Path, Argument(metavar="[DIR]")] = Path()) -> None:
    """Write a working directory with a commented config.yaml."""
    from vosflow.config.documentation import render_config_file
    from vosflow.utils.atomic_write import write_text_atomically

    config_path, profile_directory = directory / "config.yaml", directory / "profiles/slurm"
    if config_path.exists():
        raise VosflowError(f"{config_path}: exists already")
    write_text_atomically(config_path, render_config_file())
    if not profile_directory.exists():
        shutil.copytree(WORKFLOW_DIRECTORY / "profiles/slurm", profile_directory)
    echo(f"Edit {config_path}, then run `vosflow run --config config.yaml` in its directory.")
