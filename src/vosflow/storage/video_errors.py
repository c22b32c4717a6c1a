"""Separates the faults of one video, which are recorded, from those that must stop a job."""

from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager

from vosflow.data.sequences import VideoSequence
from vosflow.errors import BackendLoadError, VosflowError
from vosflow.storage.hdf5 import CorruptFileError
from vosflow.utils.events import logger


@contextmanager
def record_video_error(
    video_name: str, errors: MutableMapping[str, str], is_only_video: bool
) -> Iterator[None]:
    """Store an exception's message in `errors`. I/O, memory and backend errors propagate."""
    try:
        yield
    except (BackendLoadError, CorruptFileError, OSError, MemoryError):
        raise
    except Exception as error:
        message = str(error)
        if not isinstance(error, VosflowError):
            if "memory" in message.casefold():
                # A failed job lets the cluster retry it with more memory.
                raise MemoryError(message) from error
            message = f"unexpected {error!r:.200}; the traceback is in cache/workflow/logs"
        errors[video_name] = message
        logger.debug("%s: failed", video_name, exc_info=True)
        if not is_only_video:
            logger.warning("skipping %s: %s", video_name, message)


def check_input_unchanged(sequence: VideoSequence) -> None:
    """Raise if a file of `sequence` was modified after planning hashed its content."""
    if sequence.compute_file_signature() != sequence.file_signature:
        raise VosflowError(f"{sequence.video.path}: changed during the run; run again")
