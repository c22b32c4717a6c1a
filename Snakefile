# vosflow: every object's mask on every frame of a video, from its mask on one.
#
# Each stage is a rule in rules/<stage>.smk. docs/workflow.md describes the cache and the commands.

import importlib.util
import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")


configfile: "config.yaml"


if importlib.util.find_spec("vosflow") is None:

    conda: "envs/planning.yaml"


# A clone runs its own source, whatever is installed.
SOURCE_DIRECTORY = Path(str(workflow.current_basedir), "src").absolute()
if SOURCE_DIRECTORY.is_dir():
    sys.path.insert(0, str(SOURCE_DIRECTORY))


include: "rules/common.smk"


rule all:
    """Every run of the config: its cached stages, masks, scores and report."""
    input:
        get_targets,


include: "rules/datasets.smk"
include: "rules/weights.smk"
include: "rules/training.smk"
include: "rules/prompts.smk"
include: "rules/flow.smk"
include: "rules/detections.smk"
include: "rules/masks.smk"
include: "rules/tracklets.smk"
include: "rules/reid.smk"
include: "rules/tracks.smk"
include: "rules/onavos_member.smk"
include: "rules/onavos.smk"
include: "rules/scores.smk"
include: "rules/export.smk"
include: "rules/report.smk"
include: "rules/studies.smk"


onstart:
    adapter.start_run()


onsuccess:
    adapter.finish_run()
