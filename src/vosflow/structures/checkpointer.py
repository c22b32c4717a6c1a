"""Lets a stage that works frame by frame resume after an interruption."""

from collections.abc import Callable


class Checkpointer:
    """This base class saves nothing, so work starts from the first frame."""

    saved: bytes | None = None

    def save_if_due(self, get_state: Callable[[], bytes], /) -> None:
        """Call it wherever work can resume from `get_state()`, which a later run finds in `saved`."""
