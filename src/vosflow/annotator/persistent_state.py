"""What outlives the server process but does not belong in the prompts file."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from vosflow.utils.atomic_write import write_text_atomically
from vosflow.utils.hashing import hash_values
from vosflow.utils.paths import get_user_cache


class PersistentState(BaseModel):
    """One video's annotator state, in the user's cache. Losing it loses no prompt."""

    path: Path = Field(exclude=True)
    # Reused after a restart, so that an open tab can reconnect and send its queued edits.
    port: int = 0
    token: str = ""
    unprompted_objects: dict[int, str] = {}
    # Identifies the run whose command-line prompts the prompts file has received.
    imported_run_key: str | None = None

    @classmethod
    def load(cls, video_path: Path, prompts_path: Path) -> Self:
        key = hash_values(video_path.resolve(), prompts_path.resolve())
        path = get_user_cache() / "annotator" / f"{key}.json"
        with suppress(OSError, ValueError):
            return cls.model_validate(json.loads(path.read_bytes()) | {"path": path})
        return cls(path=path)

    def save(self) -> None:
        # Only the owner may read the token.
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_text_atomically(self.path, self.model_dump_json())
