"""Downloads over HTTP."""

from pathlib import Path

from vosflow.errors import VosflowError

TIMEOUT_SECONDS = 60


def is_url(name: str) -> bool:
    return name.startswith(("https://", "http://"))


def download_file(url: str, path: Path) -> None:
    """Download `url` to `path`, atomically. A `#sha256=<hex>` suffix of `url` is verified."""
    import pooch

    address, _, checksum = url.partition("#sha256=")
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
    try:
        pooch.retrieve(address, checksum or None, path.name, path.parent, downloader=downloader)
    except (OSError, ValueError) as error:
        raise VosflowError(
            f"{url} could not be downloaded ({error}); fetch it elsewhere and give its path"
        ) from error
