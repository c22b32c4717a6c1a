import importlib.util
import os
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared" / "data"
# These run inside the OpenMMLab environment, started by test_papers_workflow.py.
collect_ignore = [] if importlib.util.find_spec("mmdet") else ["openmmlab"]

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("../shared/data is not here")
    return SHARED
