"""Track two coins through frames that are in memory, and measure their speed.

Usage: python examples/segment_arrays.py [OUTPUT_DIRECTORY]
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

import vosflow

output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else "results")

# A camera pans over a photograph by 4 pixels a frame, which is 100 pixels a second at 25 fps.
photograph = data.coins()
frames = np.array([photograph[90:290, 4 * index : 4 * index + 300] for index in range(8)])
# Left, top, right and bottom on the first frame, as a detector returns them.
boxes = np.array([[184, 12, 228, 55], [133, 127, 178, 172]])

result = vosflow.segment(
    frames,
    prompts=[{"object": "upper", "box": boxes[0]}, {"object": "lower", "box": boxes[1]}],
    preset="fast",
    settings={"frames.fps": 25},
    name="coins",
    out=output_directory,
)
print(result)

table = result.to_dataframe()
for name, speed in table.groupby("name")["speed"].median().items():
    print(f"{name}: {speed:.0f} pixels a second")

Image.fromarray(result.render_frame(-1)).save(output_directory / "coins.png")

candidates = vosflow.load_stage(output_directory / "coins", "masks")
print(candidates[["frame", "object", "score", "quality"]].head())
