"""Identifies training data, for the cache key and for the job that must verify it."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple, get_args

from vosflow.config.training import DatasetName, TrainingDataSettings
from vosflow.data.training_datasets import list_training_sequences
from vosflow.errors import VosflowError
from vosflow.utils.atomic_write import write_text_atomically
from vosflow.utils.hashing import get_stat_signature, hash_file, hash_values
from vosflow.utils.paths import METADATA_DIRECTORY

RELATED_SETTINGS = {"videos": "split", "coco": "coco_images"}


class DataFingerprint(NamedTuple):
    content_hash: str
    file_signature: str  # changes with any write, even one that restores the content


def fingerprint_training_data(
    data: TrainingDataSettings,
    output_directory: Path,
    memo: dict[str, DataFingerprint] | None = None,
) -> DataFingerprint:
    """Hash the datasets that `data` names. Content hashes are memoized in `output_directory`.

    Calls that share a `memo` list each dataset's files once, and so see no later change.
    """
    memo, fingerprints = {} if memo is None else memo, []
    for name in filter(dict(data).get, get_args(DatasetName.__value__)):
        dataset = restrict_data(data, [name])
        key = dataset.model_dump_json(exclude={"seed"})
        if key not in memo:
            memo[key] = _fingerprint_dataset(dataset, output_directory)
        fingerprints.append(memo[key])
    return DataFingerprint(
        hash_values([item.content_hash for item in fingerprints]),
        hash_values([item.file_signature for item in fingerprints]),
    )


def restrict_data(
    data: TrainingDataSettings, datasets: Sequence[DatasetName]
) -> TrainingDataSettings:
    """Return the data settings with every other dataset left at its default."""
    related = [RELATED_SETTINGS[name] for name in datasets if name in RELATED_SETTINGS]
    values = data.model_dump(include={"seed", *datasets, *related})
    return TrainingDataSettings.model_validate(values)


def _fingerprint_dataset(data: TrainingDataSettings, output_directory: Path) -> DataFingerprint:
    images = list(chain.from_iterable(list_training_sequences(data)))
    if not images:
        root = data.videos or data.coco or data.pascal or data.mapillary
        raise VosflowError(f"training: {root} holds no annotated images")
    files = sorted(
        {path for image in images for path in (image.image_path, *image.annotation_paths)}
    )
    if missing := next((path for path in files if not path.is_file()), None):
        raise VosflowError(f"training: the annotated image {missing} is missing")
    signature = hash_values([(path, get_stat_signature(path)) for path in files])
    memo_path = output_directory / METADATA_DIRECTORY / "inputs" / f"{signature}.txt"
    if not memo_path.exists():
        write_text_atomically(memo_path, hash_values(list(map(hash_file, files))))
    return DataFingerprint(memo_path.read_text(), signature)
