"""Settings of the overlay, the measurements and the exports."""

from vosflow.config.base import BaseSettings, declare_setting


class OutputSettings(BaseSettings):
    """What a run writes in addition to its masks, tables and report."""

    overlay: bool = declare_setting(True, "Write a video with the masks drawn on it.")
    overlay_side: int = declare_setting(
        1280, "The maximum length of the overlay's long side, in pixels.", ge=64, le=4096
    )
    exports: list[str] = declare_setting(
        [], "Formats to write, such as coco, yolo or blur-video; docs/outputs.md lists them."
    )
    overwrite: bool = declare_setting(
        False, "Replace a video's result even if a different source of the same name produced it."
    )
    stride: int = declare_setting(1, "Export every nth frame to coco, yolo and cvat.", ge=1)
    polygons: bool = declare_setting(False, "Write polygons instead of RLE to coco and cvat.")
    objects: list[str] = declare_setting(
        [], "Names, ids or classes to put in binary, cutouts and the videos; empty for all."
    )
    union: bool = declare_setting(
        False, "Merge the objects into one image sequence in binary and cutouts."
    )
    soft_edges: bool = declare_setting(
        True, "Estimate fractional alpha and remove the background's color along edges."
    )
    grow: int = declare_setting(
        0, "Pixels by which to grow mattes and blurs; negative shrinks mattes.", ge=-500, le=500
    )
    feather: int = declare_setting(
        0, "Radius in pixels over which the edges of mattes and blurs fade.", ge=0, le=500
    )
    units_per_pixel: float | None = declare_setting(
        None, "The length of one pixel in length_unit, for velocities; null for pixels.", gt=0
    )
    length_unit: str = declare_setting(
        "mm", "The name of the unit of units_per_pixel.", min_length=1, max_length=20
    )

    @property
    def effective_length_unit(self) -> str:
        return self.length_unit if self.units_per_pixel else "px"
