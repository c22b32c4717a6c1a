"""The exporters, by their names in `outputs.exports`. To add one, write a module and list it here."""

from collections.abc import Collection, Iterable

from vosflow.config.settings import RunSettings
from vosflow.data.dataset_discovery import discover_videos
from vosflow.data.sequences import VideoSequence
from vosflow.errors import VosflowError
from vosflow.outputs.exporters.alpha_video import describe_alpha_video
from vosflow.outputs.exporters.base import (
    ExportPlan,
    RenderedVideoExporter,
    RunExporter,
    VideoExporter,
    select_objects,
)
from vosflow.outputs.exporters.binary import write_binary_masks
from vosflow.outputs.exporters.blur_video import describe_blur_video
from vosflow.outputs.exporters.coco import write_coco
from vosflow.outputs.exporters.cutouts import write_cutouts
from vosflow.outputs.exporters.cvat import write_cvat
from vosflow.outputs.exporters.matte_video import describe_matte_video
from vosflow.outputs.exporters.mots import write_mots
from vosflow.outputs.exporters.submission import Submission
from vosflow.outputs.exporters.yolo import write_yolo


def _build_submission_exporter(submission: Submission) -> RunExporter:
    return RunExporter(submission.write_archive, submission.check_plan, requires_all_videos=True)


EXPORTERS: dict[str, VideoExporter | RenderedVideoExporter | RunExporter] = {
    "coco": RunExporter(write_coco),
    "yolo": RunExporter(write_yolo),
    "cvat": VideoExporter(write_cvat),
    "mots": VideoExporter(write_mots),
    "binary": VideoExporter(write_binary_masks),
    "cutouts": VideoExporter(write_cutouts),
    "alpha-video": RenderedVideoExporter(describe_alpha_video),
    "matte-video": RenderedVideoExporter(describe_matte_video),
    "blur-video": RenderedVideoExporter(describe_blur_video),
    "davis": _build_submission_exporter(Submission("davis")),
    "youtube-vos": _build_submission_exporter(Submission("youtube-vos", "Annotations/")),
}


def get_exporters[T: (VideoExporter, RenderedVideoExporter, RunExporter)](
    names: Iterable[str], exporter_type: type[T]
) -> dict[str, T]:
    """Return the exporters of `exporter_type` among `names`."""
    exporters = {}
    for name in names:
        if name not in EXPORTERS:
            raise VosflowError(f"outputs.exports: {name} is not one of {', '.join(EXPORTERS)}")
        if isinstance(exporter := EXPORTERS[name], exporter_type):
            exporters[name] = exporter
    return exporters


def check_exports(
    settings: RunSettings,
    sequences: Iterable[VideoSequence],
    failed_videos: Collection[str] = (),
) -> None:
    """Raise VosflowError if `settings.outputs` cannot be satisfied for `sequences`."""

    def list_input_videos() -> list[str]:
        if settings.input is None:
            return []
        sources = discover_videos(settings.input, settings.split, (), settings.year)
        return [source.name for source in sources if source.name not in failed_videos]

    plan = ExportPlan(list(sequences), settings.out / settings.name, list_input_videos)
    for exporter in get_exporters(settings.outputs.exports, RunExporter).values():
        if exporter.check:
            exporter.check(plan)
    _check_selected_objects(settings.outputs.objects, plan)


def _check_selected_objects(selectors: list[str], plan: ExportPlan) -> None:
    """A misspelled name would leave its object unblurred."""
    for sequence in plan.sequences:
        if not select_objects(sequence, selectors):
            raise VosflowError(
                f"outputs.objects: selects no object of {sequence.name}, which has "
                + ", ".join(sequence.objects.values())
            )
    for selector in selectors:
        if not any(select_objects(sequence, [selector]) for sequence in plan.sequences):
            raise VosflowError(f"outputs.objects: no object has the name, id or class {selector}")
