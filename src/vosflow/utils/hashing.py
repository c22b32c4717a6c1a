"""Content hashes and stat signatures."""

import hashlib
import json
from pathlib import Path


def hash_values(*values: object) -> str:
    """Return 16 hexadecimal digits of the SHA-256 of the values' JSON."""
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def hash_file(path: Path) -> str:
    """Return 32 hexadecimal digits of the SHA-256 of the file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def hash_bytes(content: bytes) -> str:
    """Return what `hash_file` returns for a file with this content."""
    return hashlib.sha256(content).hexdigest()[:32]


def get_stat_signature(path: Path) -> tuple[int, int, int]:
    """Return the size, mtime and ctime. The ctime reveals an edit that restored the mtime."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
