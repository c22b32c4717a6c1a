# The main settings, at their defaults. docs/settings.md lists all of them.
# A value here overrides the preset's, so those that a preset changes are commented out.

# A dataset's root, a video, or a directory of frames or videos; null for the demo.
input: null
# A dataset's split; null for val (YouTube-VOS: valid).
split: null
# A mask file or a directory of masks named after frames, or a list of those.
mask: null
# A prompts file.
prompts: null
# The directory for the cache and the runs.
out: results
# The run's directory in `out`.
name: default
# Starting values for all below: default, fast, accurate, paper, paper-small, onavos, onavos-paper.
preset: default

flow:
  # The estimator. `matching` adds DINOv2 patch matches to DIS, for large displacements.
  # backend: dis

detections:
  # The detector.
  # backend: sam2
  # Detect at least this often; flow fills the frames between.
  # max_step: 8
  sam2:
    # Frames are resized to about this many pixels squared.
    side: 640

masks:
  # The segmenter. `coarse` keeps the detector's own mask, or fills its box.
  # backend: sam2
  sam2:
    # A SAM 2.1 model of any size, on huggingface.co or in a directory.
    # model: facebook/sam2.1-hiera-tiny
    # Crops are resized to about this many pixels squared.
    side: 544
    # Fine-tuning steps for each object.
    steps: 30

tracklets:
  # Minimum IoU of a warped mask and its match.
  min_iou: 0.05

reid:
  # The embedder. `colour` is a histogram and needs no network.
  # backend: dinov2

tracks:
  # Weight of S in F; the rest goes to the interaction score I.
  similarity_weight: 0.8
  # A mask with a lower detection score is never selected.
  # min_score: 0.5

outputs:
  # Formats to write, such as coco, yolo or blur-video; docs/outputs.md lists them.
  exports: []

compute:
  # `auto` is CUDA if present.
  device: auto
