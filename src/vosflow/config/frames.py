from vosflow.config.base import BaseSettings, declare_setting


class FrameSettings(BaseSettings):
    """Which frames of each video are used. They count from 0, and keep their own names."""

    start: int = declare_setting(0, "The first frame.", ge=0)
    end: int | None = declare_setting(None, "The frame to stop before; null for the end.", ge=1)
    stride: int = declare_setting(1, "Use every n-th frame.", ge=1)
    fps: float = declare_setting(
        24.0, "The frame rate of a directory of images or a stack.", ge=0.001, le=10_000
    )

    @property
    def selection(self) -> slice:
        return slice(self.start, self.end, self.stride)
