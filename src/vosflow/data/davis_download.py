"""Downloads and unpacks DAVIS."""

import tempfile
import zipfile
import zlib
from pathlib import Path

from vosflow.errors import VosflowError
from vosflow.utils.download import download_file


def fetch_davis(url: str, root: Path) -> None:
    """Unpack the archive at `url` as `root`, which exists only once it is complete."""
    if (root / "ImageSets").is_dir():
        return
    if root.exists():
        raise VosflowError(f"{root}: exists but is not DAVIS; choose another directory")
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".davis-", dir=root.parent) as temporary_directory:
        archive_path = Path(temporary_directory, "davis.zip")
        download_file(url, archive_path)
        try:
            with zipfile.ZipFile(archive_path) as archive:
                archive.extractall(temporary_directory)
        except (zipfile.BadZipFile, zlib.error) as error:
            raise VosflowError(f"{url}: the download is damaged ({error})") from error
        unpacked_root = Path(temporary_directory, "DAVIS")
        if not (unpacked_root / "ImageSets").is_dir():
            raise VosflowError(f"{url}: the archive holds no DAVIS/ImageSets")
        unpacked_root.rename(root)
