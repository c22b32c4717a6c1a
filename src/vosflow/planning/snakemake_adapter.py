"""Answers the rules' questions about paths, settings and resources.

Only Snakemake's main process plans. The rules of a cluster job read the index files that it wrote.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from vosflow.config.merging import load_settings
from vosflow.config.presets import STUDIES
from vosflow.errors import VosflowError
from vosflow.outputs.summary import format_summary
from vosflow.planning.environment import Deployment
from vosflow.planning.input_index import describe_inputs
from vosflow.planning.shards import Shard, get_index_path
from vosflow.planning.workflow_plan import WorkflowPlan
from vosflow.utils import events, hardware, process
from vosflow.utils.hashing import hash_values

# Snakemake reads these as wildcards and path variables wherever they occur in a path.
RESERVED_CHARACTERS = frozenset("{}<>")


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Report a user's error without the traceback that Snakemake prints for an exception."""
    try:
        yield
    except (VosflowError, OSError) as error:
        events.logger.error(error)
        sys.exit(1)


class SnakemakeAdapter:
    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        """`workflow` is Snakemake's Workflow object."""
        self._workflow, self._raw_config = workflow, dict(config)
        launcher = self._raw_config.pop("launcher", {})
        self._base_directory = Path(launcher.get("base_directory", ""))
        if launcher and workflow.is_main_process:
            process.exit_with_parent()
        os.environ[process.PARENT_PID_VARIABLE] = str(os.getpid())
        events.configure_logging(sys.stderr)
        methods = workflow.deployment_settings.deployment_method
        self.use_conda = any(str(method) == "conda" for method in methods)
        self.job_deployment = Deployment(self.use_conda, has_default_libraries=bool(launcher))
        with exit_on_error():
            self.settings = load_settings(self._raw_config, self._base_directory)
            self.results = os.path.relpath(self.settings.out.resolve())
            if RESERVED_CHARACTERS.intersection(self.results):
                raise VosflowError(
                    "config: out: Snakemake cannot take { } < or >; use `vosflow run`"
                )
        self._read_index = cache(lambda path: Shard.model_validate_json(path.read_bytes()))

    @cached_property
    def plan(self) -> WorkflowPlan:
        """Made on first use, because Snakemake knows its targets only after it has read the rules."""
        workflow = self._workflow
        is_local = workflow.executor_plugin is None or workflow.local_exec or workflow.dryrun
        deployment = replace(self.job_deployment, is_local=is_local)
        if is_local and "mem_mb" not in workflow.global_resources:
            workflow.register_resource("mem_mb", hardware.get_memory_mb())
        studies = [name for name in STUDIES if self._is_named(name, workflow.dag_settings.targets)]
        with exit_on_error():
            plan = WorkflowPlan(self._raw_config, deployment, self._base_directory, studies)
            self._pending = plan.write_indexes(self._is_forced)
        for video_name, error in plan.input_errors.items():
            events.logger.warning("skipping %s: %s", video_name, error)
        return plan

    def get_shard(self, stage: str, wildcards: Any) -> Shard:
        if stage in ("report", "comparison"):
            shards = (shard for shard in self.plan.shards.values() if shard.stage == stage)
            for shard in shards:
                if self.get_run_wildcard(shard.run_name) == wildcards.run:
                    return shard
            raise KeyError(f"the config has no {stage} for a run named {wildcards.run}")
        if self._workflow.is_main_process:
            _ = self.plan
        return self._read_index(
            self.settings.out / get_index_path(stage, wildcards.key, wildcards.shard)
        )

    def format_paths(self, *paths: Path) -> list[str]:
        return [os.path.normpath(f"{self.results}/{path}") for path in paths]

    def get_run_wildcard(self, run_name: str) -> str:
        """Return the run's directory name, or that of a link to it if Snakemake would misread it."""
        if not RESERVED_CHARACTERS.intersection(run_name):
            return run_name
        link = self.settings.out / f".run-{hash_values(run_name)}"
        (self.settings.out / run_name).mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(run_name)
        return link.name

    def start_run(self) -> None:
        """Called when jobs are about to run, so never in a dry run."""
        with exit_on_error():
            self._lock = process.acquire_run_lock(self.settings.out)
            for report in self.plan.reports.values():
                report.cache_index.merge_into(report.run_directory)
        for inputs in self.plan.inputs.values():
            events.logger.info(describe_inputs(inputs))
        costs = {str(path): shard.resources.seconds for path, shard in self._pending.items()}
        events.send_event("plan", costs=costs)

    def finish_run(self) -> None:
        if not events.has_launcher() and all(map(self.plan.is_current, self.plan.reports.values())):
            events.logger.info(format_summary(self.plan.runs))

    def _is_forced(self, shard: Shard) -> bool:
        options = self._workflow.dag_settings
        names = {*options.forcerun, *(options.targets if options.forcetargets else ())}
        is_named = self._is_named(shard.stage, names) or self._is_named(str(shard.path), names)
        return bool(options.forceall or is_named)

    @staticmethod
    def _is_named(name: str, arguments: Any) -> bool:
        """Match a rule or path by its suffix, since a workflow that imports ours may add a prefix."""
        exact = [
            str(argument)
            for argument in arguments
            if argument != "onavos_ablation" or name != "ablation"
        ]
        return any(text == name or text.endswith((f"_{name}", f"/{name}")) for text in exact)
