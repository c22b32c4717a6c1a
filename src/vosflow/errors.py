"""Errors that users see as a message, with no traceback."""


class VosflowError(Exception):
    """An error that the user can correct. The message names the file or key, and the cause."""


class BackendLoadError(VosflowError):
    """A backend could not be loaded. This stops the job, since every video would fail."""


class RunCancelledError(VosflowError):
    """The caller cancelled the run."""
