"""Explains which stages would run, by comparing a plan with each run's stored cache index."""

from vosflow.planning.shards import Shard
from vosflow.planning.workflow_plan import WorkflowPlan
from vosflow.storage.run_state import CacheIndex

MAX_LISTED_VIDEOS = 3
# The per-video inputs that each stage reads itself, and is the first to read.
_DIRECT_INPUTS = {
    "flow": "frames",
    "prompts": "prompts",
    "tracks": "corrections",
    "onavos_member": "frames",
    "onavos": "corrections",
    "scores": "ground truth",
    "export": "names and times",
}


def explain_plan(plan: WorkflowPlan) -> list[str]:
    """Return a line for each run, stage and cause, with the videos that it applies to."""
    pending = plan.find_descendants(lambda shard: not plan.is_current(shard))
    causes: dict[tuple[str, str, str], list[str]] = {}
    main_index = CacheIndex.read(plan.output_directory / plan.runs[0].name)
    for run_name, report in plan.reports.items():
        stored = CacheIndex.read(report.run_directory)
        stored = stored if stored.videos else main_index
        # The stages that compute each video, as opposed to copying it from another shard.
        computed: dict[str, set[str]] = {}
        for path in [*report.cache_index.key_components, report.path]:
            if (shard := pending.pop(path, None)) is None:
                continue
            for name in shard.videos or [run_name if shard is report else shard.name]:
                upstream = computed.setdefault(name, set()).intersection(shard.upstream)
                if cause := _find_cause(shard, name, report.cache_index, stored, upstream):
                    computed[name].add(shard.stage)
                    causes.setdefault((run_name, shard.stage, cause), []).append(name)
    lines = []
    for (run_name, stage, cause), names in causes.items():
        subjects = ", ".join(names) if len(names) <= MAX_LISTED_VIDEOS else f"{len(names)} videos"
        lines.append(f"{run_name}: {stage} ({subjects}): {cause}")
    return lines + [
        f"{shard.run_name}: {shard.stage}: follows report" for shard in pending.values()
    ]


def _find_cause(
    shard: Shard, video_name: str, planned: CacheIndex, stored: CacheIndex, upstream: set[str]
) -> str | None:
    """Return why a pending shard computes the video, or None if it only copies it."""
    if shard.stage == "report":
        return "collects the run's results"
    if video_name not in stored.videos or video_name not in shard.videos:
        return "not computed yet"
    new, old = planned.videos[video_name], stored.videos[video_name]
    role = next(role for role, path in new.shards.items() if path == shard.path)
    if role not in old.shards:
        return "not computed yet"
    old_components = stored.key_components.get(old.shards[role], {})
    changes = [
        f"{name}: {old_components[name]} → {value}" if "." in name else f"the {name} changed"
        for name, value in shard.key_components.items()
        if old_components.get(name, value) != value
    ]
    aspect = _DIRECT_INPUTS.get(shard.stage, "")
    if new.input_hashes.get(aspect) != old.input_hashes.get(aspect):
        changes.append(f"the {aspect} changed")
    if changes or upstream:
        return "; ".join(changes) or f"follows {', '.join(sorted(upstream))}"
    if old.shards[role].parent != shard.path.parent:
        return "its weights or an earlier stage's settings changed"
    if old.shards[role] == shard.path:
        return "its files are missing, changed or unfinished"
    return (
        None if new.input_hashes == old.input_hashes or not shard.upstream else "its inputs changed"
    )
