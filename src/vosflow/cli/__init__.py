"""The `vosflow` command."""

import sys
from collections.abc import Sequence

from vosflow.errors import VosflowError
from vosflow.utils.events import configure_logging, logger


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    from vosflow.cli.commands import app

    configure_logging(sys.stderr)
    try:
        app(arguments, prog_name="vosflow")
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    except (VosflowError, OSError) as error:
        logger.error(error)
        return 1
    return 0
