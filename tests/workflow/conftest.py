import pytest
from support.project_copy import ProjectCopy


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy of the project after its first run, whose result is `first_run`."""
    copy = ProjectCopy(tmp_path_factory.mktemp("project"))
    copy.first_run = copy.run_snakemake()
    return copy
