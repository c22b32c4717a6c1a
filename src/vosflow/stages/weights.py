"""The `weights` stage: fetches a pretrained model or a checkpoint."""

import shutil
from pathlib import Path

from vosflow.errors import VosflowError
from vosflow.models import hub
from vosflow.utils.atomic_write import atomic_write, write_text_atomically
from vosflow.utils.download import download_file, is_url
from vosflow.utils.hashing import hash_file, hash_values
from vosflow.utils.paths import get_user_cache


def fetch_model(output_path: Path, model: str, revision: str) -> None:
    """Download `model` into Hugging Face's cache, and write its revision to `output_path`."""
    hub.fetch_model(model)
    write_text_atomically(output_path, revision)


def fetch_checkpoint(output_path: Path, file: str, content_hash: str | None) -> None:
    """Copy the checkpoint at the path or URL `file`, so that no later edit can reach a job."""
    source = Path(file)
    if is_url(file):
        source = get_user_cache() / "checkpoints" / hash_values(file)
        download_file(file, source)
    with atomic_write(output_path) as temporary_path:
        shutil.copyfile(source, temporary_path)
        if content_hash and hash_file(temporary_path) != content_hash:
            raise VosflowError(f"{file}: changed during the run; run again")
