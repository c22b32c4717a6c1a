# Paths and input functions. Each takes a stage's name and returns a function of the wildcards.
#
# `key` hashes a stage's settings, source, weights, libraries and upstream keys; `shard` hashes the
# frames and prompts of a batch of videos. See src/vosflow/planning/.

import json

try:
    from vosflow.planning.snakemake_adapter import SnakemakeAdapter
except ModuleNotFoundError as error:
    sys.exit(f"vosflow: {error}. Add --use-conda, or run `pip install .` first.")

adapter = SnakemakeAdapter(config, workflow)


pathvars:
    results=adapter.results,
    cache=adapter.format_paths(Path("cache"))[0],
    logs="<cache>/workflow/logs",
    benchmarks="<cache>/workflow/benchmarks",


wildcard_constraints:
    key="[0-9a-f]{16}",
    shard=r"[\w.-]+",
    run="[^/]+",


def get_targets(wildcards):
    plan = adapter.plan
    shards = [shard.path for shard in plan.shards.values() if not shard.run_name]
    runs = [adapter.get_run_wildcard(name) for name in plan.reports]
    checks = [Path("cache/workflow/checks", f"{run}.txt") for run in runs]
    comparison = [Path(runs[0], "comparison.csv")] if plan.comparison else []
    return adapter.format_paths(*shards, *checks, *comparison)


def get_shard_index(stage):
    """The JSON file that lists the shard's videos. Planning touches it if the output is outdated."""
    return lambda wildcards: adapter.format_paths(adapter.get_shard(stage, wildcards).index_path)


def get_upstream(stage, *upstream_stages):
    def get_paths(wildcards):
        upstream = adapter.get_shard(stage, wildcards).upstream
        return adapter.format_paths(
            *(path for name in upstream_stages for path in upstream.get(name, ()))
        )

    return get_paths


def get_weights(stage):
    return lambda wildcards: adapter.format_paths(
        *adapter.get_shard(stage, wildcards).weights.values()
    )


def get_settings_json(stage):
    return lambda wildcards: json.dumps(
        adapter.get_shard(stage, wildcards).settings, sort_keys=True
    )


def get_environment(stage):
    def get_file(wildcards):
        name = adapter.get_shard(stage, wildcards).resources.environment
        path = adapter.job_deployment.get_conda_file(name)
        return path and str(path)

    return get_file


def get_python(stage):
    """The interpreter of the stage's environment, with the vosflow package on its path."""

    def get_command(wildcards):
        name = adapter.get_shard(stage, wildcards).resources.environment
        return adapter.job_deployment.get_python_command(name)

    return get_command


def get_thread_count(stage):
    return lambda wildcards: adapter.get_shard(stage, wildcards).resources.threads


def estimate_memory_mb(stage):
    return (
        lambda wildcards, attempt: adapter.get_shard(stage, wildcards).resources.memory_mb * attempt
    )


def estimate_runtime(stage):
    return (
        lambda wildcards, attempt: adapter.get_shard(stage, wildcards).resources.minutes * attempt
    )


def get_gpu_request(stage, style):
    """The value of the `gpu` or `gres` resource, for the style that compute.slurm_gpus names."""

    def get_value(wildcards):
        shard = adapter.get_shard(stage, wildcards)
        needs_gpu = shard.resources.uses_network and shard.compute.device != "cpu"
        if needs_gpu and shard.compute.slurm_gpus == style:
            return {"gpus": 1, "gres": "gpu:1"}[style]

    return get_value


def get_run_reports(wildcards):
    runs = map(adapter.get_run_wildcard, adapter.plan.reports)
    return adapter.format_paths(*(Path("cache/workflow/checks", f"{run}.txt") for run in runs))


def get_run_shards(wildcards):
    return adapter.format_paths(*adapter.get_shard("report", wildcards).input_paths)
