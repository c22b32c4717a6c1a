"""What an exporter receives, and the kinds of exporter."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from vosflow.config.outputs import OutputSettings
from vosflow.data.sequences import VideoSequence
from vosflow.outputs.manifest import OutputManifest
from vosflow.outputs.video_encoder import VideoFormat
from vosflow.outputs.video_record import VideoRecord, get_result_path
from vosflow.structures.result import Result
from vosflow.structures.types import Shape

if TYPE_CHECKING:
    import av

    from vosflow.outputs.yuv_frames import SourceFrame

DEFAULT_CLASS = "object"


@dataclass(frozen=True)
class VideoExport:
    """One video's result, and where to write its files."""

    sequence: VideoSequence
    result: Result
    settings: OutputSettings
    manifest: OutputManifest

    @property
    def object_ids(self) -> list[int]:
        """The ids of the objects that `outputs.objects` selects."""
        return select_objects(self.sequence, self.settings.objects)

    def group_objects(self) -> dict[str, list[int]]:
        """Return the object ids of each image sequence, by the name of its directory."""
        if self.settings.union:
            return {"union": self.object_ids}
        return {str(object_id): [object_id] for object_id in self.object_ids}


@dataclass(frozen=True)
class RunExport:
    """Every video in a run's directory, and where to write the files that cover them."""

    records: Sequence[VideoRecord]
    settings: OutputSettings
    manifest: OutputManifest
    warnings: list[str] = field(default_factory=list)
    # The images that any exporter has written, by video name and frame index.
    image_names: dict[str, dict[int, str]] = field(default_factory=dict)

    def read_result(self, record: VideoRecord) -> Result:
        # Planning imports this module, and needs no h5py.
        from vosflow.storage.result_file import read_result

        return read_result(get_result_path(self.manifest.directory, record.name))


@dataclass(frozen=True)
class ExportPlan:
    """What a run is about to export, for checks before any model loads."""

    sequences: Sequence[VideoSequence]
    run_directory: Path
    list_input_videos: Callable[[], list[str]]  # ignores `videos`, and omits unreadable videos


@dataclass(frozen=True)
class VideoExporter:
    """Writes files for each video, in the `export` stage."""

    write: Callable[[VideoExport], None]


@dataclass(frozen=True, eq=False)
class RenderedVideo:
    """A video file. `render_frame(index, source_frame)` returns a frame in the format's pixels."""

    name: str
    video_format: VideoFormat
    shape: Shape
    render_frame: "Callable[[int, SourceFrame], av.VideoFrame]"


@dataclass(frozen=True)
class RenderedVideoExporter:
    """Describes a video file for each video. One pass over the source renders all such files."""

    describe: Callable[[VideoExport], RenderedVideo]


@dataclass(frozen=True)
class RunExporter:
    """Writes files that cover the whole run, in the `report` stage."""

    write: Callable[[RunExport], None]
    check: Callable[[ExportPlan], None] | None = None
    requires_all_videos: bool = False


def get_class_names(objects: Mapping[int, str], classes: Mapping[int, str]) -> dict[int, str]:
    """Return each object's class. The default is its name without a trailing number."""
    return {
        object_id: classes.get(object_id) or re.sub(r"[\s_#.-]*\d+$", "", name) or DEFAULT_CLASS
        for object_id, name in objects.items()
    }


def select_objects(sequence: VideoSequence, selectors: Iterable[str]) -> list[int]:
    """Return the ids of the objects whose name, id or class is in `selectors`; all if it is empty."""
    selected = set(selectors)
    classes = get_class_names(sequence.objects, sequence.classes)
    return [
        object_id
        for object_id, name in sequence.objects.items()
        if not selected or selected & {name, str(object_id), classes[object_id]}
    ]
