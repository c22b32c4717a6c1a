"""Converts HDR frames (PQ or HLG, as ITU-R BT.2100 defines them) to 8-bit BT.709.

libswscale can do this too, but takes seconds to build its tables each time a video is opened.
"""

from functools import cache

import cv2
import numpy as np

from vosflow.structures.types import Array, Image

# The transfer characteristics of ITU-T H.273.
PQ, HLG = 16, 18

_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
_HLG_PEAK_NITS, _HLG_SYSTEM_GAMMA = 1000, 1.2
_SDR_GAMMA = 2.4  # ITU-R BT.1886
# Light below this fraction of reference white is unchanged; the rest is compressed to fit.
_KNEE = 0.7
_BT2020_LUMINANCE = np.array([[0.2627, 0.6780, 0.0593]], np.float32)
_BT2020_TO_BT709 = np.array(  # ITU-R BT.2407
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def tone_map(signal: Array, transfer: int, is_bt2020: bool) -> Image:
    """Convert (height, width, 3) uint16 RGB in the `transfer` PQ or HLG to uint8 RGB."""
    light = _get_linearization_table(transfer)[signal]
    if transfer == HLG:
        luminance = cv2.transform(light, _BT2020_LUMINANCE)
        gain = _HLG_PEAK_NITS / _REFERENCE_WHITE_NITS * luminance ** (_HLG_SYSTEM_GAMMA - 1)
        light *= gain[..., None]
    if is_bt2020:
        light = np.maximum(cv2.transform(light, _BT2020_TO_BT709), 0)
    # One gain for the three channels preserves the hue of highlights.
    peak = np.maximum(np.maximum(light[..., 0], light[..., 1]), np.maximum(light[..., 2], _KNEE))
    excess = peak - _KNEE
    compressed = _KNEE + (1 - _KNEE) * excess / (excess + 1 - _KNEE)
    light *= (compressed / peak)[..., None]
    return cv2.convertScaleAbs(light ** (1 / _SDR_GAMMA), alpha=255)


@cache
def _get_linearization_table(transfer: int) -> Array:
    """Map each 16-bit code to display light over reference white (PQ) or to scene light (HLG)."""
    signal = np.linspace(0, 1, 1 << 16)
    if transfer == PQ:
        power = signal ** (32 / 2523)
        ratio = np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)
        light = 10_000 / _REFERENCE_WHITE_NITS * ratio ** (8192 / 1305)
    else:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, upper)
    return np.asarray(light, np.float32)
