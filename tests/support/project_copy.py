"""A copy of the project with a small dataset, to run plain Snakemake in."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple

import yaml

from support.cli_runner import NO_NETWORK, STAGES, TESTS_DIRECTORY, find_computed, get_shard_mtimes
from support.synthetic_data import write_davis
from vosflow.config.merging import merge_configs
from vosflow.utils.paths import WORKFLOW_DIRECTORY


class SnakemakeResult(NamedTuple):
    output: str
    rules: list[str]  # one entry for each scheduled job
    computed: set[tuple[str, str]]  # (stage, video), for the six stages

    @property
    def stages(self):
        return set(self.rules) & set(STAGES)


class ProjectCopy:
    def __init__(self, root, settings=NO_NETWORK):
        self.root, self.output_directory = root, root / "results"
        for name in "src", "rules", "envs", "profiles", "examples":
            shutil.copytree(WORKFLOW_DIRECTORY / name, root / name)
        shutil.copy(WORKFLOW_DIRECTORY / "Snakefile", root)
        (root / "support").mkdir()
        shutil.copy(TESTS_DIRECTORY / "support/color_backend.py", root / "support")
        write_davis(root / "davis", ("a", "b", "c"), length=3)
        (root / "davis/ImageSets/2017/val.txt").write_text("a\nb\n")
        default_config = yaml.safe_load((WORKFLOW_DIRECTORY / "config.yaml").read_text())
        (root / "config.yaml").write_text(
            yaml.safe_dump(merge_configs(default_config, settings, {"input": "davis"}))
        )

    def run_snakemake(self, *arguments, cores=8, fails=False, environment=os.environ):
        previous_mtimes = get_shard_mtimes(self.output_directory)
        process = subprocess.run(
            [
                sys.executable,
                "-m",
                "snakemake",
                *arguments,
                *(["--cores", str(cores)] if cores else []),
            ],
            cwd=self.root,
            env={**environment, "PYTHONPATH": ""},
            capture_output=True,
            text=True,
            check=False,
        )
        output = process.stdout + process.stderr
        assert bool(process.returncode) == fails, output
        rules = re.findall(r"(?m)^(?:local)?rule (\w+):$", output)
        # Guards the pattern above: Snakemake prints job statistics whenever it schedules a job.
        assert fails or bool(rules) == ("Job stats:" in output), output
        computed = find_computed(self.output_directory, previous_mtimes)
        return SnakemakeResult(output, rules, {pair for pair in computed if pair[0] in STAGES})

    @contextmanager
    def edit_file(self, name, content):
        """Replace a file's content, or transform it by a function, and keep its mtime."""
        path = self.root / name
        original, status = path.read_bytes(), path.stat()
        path.write_bytes(content(original) if callable(content) else content)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        try:
            yield
        finally:
            path.write_bytes(original)


def change_setting(key, value):
    """Return the arguments of `edit_file` that set `key` in config.yaml."""
    return "config.yaml", lambda text: yaml.safe_dump(
        merge_configs(yaml.safe_load(text), {key: value})
    ).encode()
