# Every setting, at its default. Paths count from the folder you run in.
# Those that a preset changes are commented out, since a value here overrides the preset's.

# A data set's root, a video, or a folder of frames or videos; null for the demo.
input: null

# A data set's split; null for val (YouTube-VOS: valid).
split: null

# The DAVIS edition; null for the newest there.
year: null

# Only these videos; empty for all.
videos: []

# A mask file, or a folder of masks named after frames.
mask: null

# A prompts file.
prompts: null

# Items like those of a prompts file.
clicks: []

# The folder for the cache and the runs.
out: results

# The run's folder in `out`.
name: default

# Starting values for all below: default, fast, accurate, paper, paper-small, onavos, onavos-paper.
preset: default

# The six stages, or the OnAVOS baseline.
# method: pipeline

# Also run OnAVOS, as `<name>-onavos`, and compare the two.
baseline: false

# Which frames of each video are used. They count from 0, and keep their own names.
frames:
  # The first frame.
  start: 0
  # The frame to stop before; null for the end.
  end: null
  # Use every n-th frame.
  stride: 1
  # The frame rate of a folder of images.
  fps: 24.0

# Optical flow between neighbouring frames, and the cuts that it reveals.
flow:
  # The estimator.
  # backend: dis
  # Change that flow cannot explain, above which is a cut.
  # cut_threshold: 0.7
  dis:
    # The frame's short side while flow is estimated.
    side: 240
  ptlflow:
    # ptlflow's name for the network, such as raft.
    architecture: pwcnet
    # Its published weights, by URL or path.
    checkpoint: https://github.com/hmorimitsu/ptlflow/releases/download/weights1/pwcdcnet-sintel-c7d08a46.ckpt
    # The frame's short side while flow is estimated.
    side: 480

# Scored candidates for each object and frame, conditioned on its given mask.
detections:
  # The detector.
  # backend: sam2
  # Detect at least this often; flow fills the frames between.
  # max_step: 8
  # Detect sooner once the changes that flow cannot explain reach this, as a root sum of squares.
  max_change: 0.18
  # Detect halfway too, if the masks that flow brings there from both sides agree with less than
  # this IoU (less, for a thin object). A step over one frame is exempt.
  min_agreement: 0.6
  # Up to this many doubtful keyframes before a surer one are read again, coming from it.
  # look_back: 4
  sam2:
    # A SAM 2.1 model of any size, on huggingface.co or in a folder.
    model: facebook/sam2.1-hiera-tiny
    # Frames are resized to about this many pixels squared.
    side: 640
    # Recent frames that memory attention reads.
    # memories: 6
    # Least margin of the search window, in 16-pixel tokens.
    # margin: 12
    # Cut a look-alike out of a mask that suddenly covers both.
    drop_twins: true
  rcnn:
    # A checkpoint that vosflow trained, by path or URL; null to train one.
    checkpoint: null
    # The frames' short side.
    # side: 800
    # Regions from the RPN.
    # proposals: 1000
    # Least score of a detection.
    score_floor: 0.005
    # A box that overlaps a better one more is dropped.
    nms_iou: 0.5
    # For each object and frame.
    # max_detections: 100

# Box2Seg: a network tuned on each object's given mask turns detections into masks.
masks:
  # The segmenter. `coarse` keeps the detector's own mask, or fills its box.
  # backend: sam2
  # A frame that the detector skipped is filled by flow if the masks brought from its two sides
  # agree more than this. Agreement is their IoU (raised, for a thin object) times the share of
  # their outlines that match.
  # fill_iou: 0.8
  sam2:
    # A SAM 2.1 model of any size, on huggingface.co or in a folder.
    # model: facebook/sam2.1-hiera-tiny
    # Crops are resized to about this many pixels squared.
    side: 544
    # Margin around the box, as a share of its size.
    context: 0.25
    # Large crops of a 480p frame are enlarged at least this much; a little less between keyframes.
    # min_zoom: 1.5
    # Crops of thin objects grow, up to a limit, until they are this wide.
    least_width: 10
    # Most that a crop of a 480p frame is enlarged, unless its object is thin.
    max_zoom: 3.2
    # Between keyframes, a crop has this share of the pixels.
    between: 0.55
    # Further from the expected outline, in a crop's pixels, a quarter is computed; null for all.
    band: 8
    # Recent crops that memory attention reads.
    memories: 2
    # Fine-tuning steps for each object.
    steps: 30
    # Adam's first rate in fine-tuning; it falls to 0.
    learning_rate: 0.0004
  deeplab:
    # A checkpoint that vosflow trained, by path or URL; null to train one.
    checkpoint: null
    # Fine-tuning steps for each object.
    # steps: 300
    # Adam's rate in fine-tuning.
    # learning_rate: 1e-05

# Masks linked from frame to frame by flow warping and Hungarian matching.
tracklets:
  # Least IoU of a warped mask and its match.
  min_iou: 0.05
  # Preference for links between masks of like score.
  # score_weight: 1.0

# A vector for each mask, near those of the same object.
reid:
  # The embedder. `colour` is a histogram and needs no network.
  # backend: dinov2
  dinov2:
    # A DINOv2 model, on huggingface.co or in a folder.
    model: facebook/dinov2-small
    # Side of each crop, in 14-pixel patches.
    patches: 7
    # Share of the squared distance from colour.
    colour_weight: 0.5
  triplet:
    # A checkpoint that vosflow trained, by path or URL; null to train one.
    checkpoint: null

# Tracklets scored by appearance, and chosen greedily.
tracks:
  # Weight of S in F; the rest goes to the interaction score I.
  similarity_weight: 0.8
  # Weight of the detector's score against F.
  # confidence_weight: 0.7
  # Shorter tracklets are dropped.
  # min_length: 1
  # Most IoU with another object's chosen mask.
  # max_overlap: 0.8
  # Masks that overlap by more both stand, if the smaller is nearly as sure and the larger has over
  # this share of its area to itself, not counting slivers; null for never.
  # own_part: 0.05
  # When two objects' masks lie on one thing, it goes to the object that it looks more like.
  # judge_disputes: true
  # A mask that scores less never wins: the object is absent.
  # min_score: 0.5
  # After a cut or an absence, the object must look this near to how it was; null for no limit.
  # max_distance: 0.62
  # A tracklet in conflict loses those frames, or is dropped whole.
  # conflicts: trim
  # Where chosen masks overlap, which object takes the pixels.
  # shared_pixels: smaller
  # Drop a separate piece that makes a one-piece object too large.
  # shed_strays: true
  # Skip association and take the detector's best candidate, for ablations.
  best_only: false

# The baseline. Distances are in pixels at 480p, and scale with the frame.
onavos:
  # The network.
  # backend: light
  # The frames' short side inside the network.
  # side: 360
  # The three upsampling layers.
  upsampling: true
  light:
    # The frozen trunk, a DINOv2 model.
    model: facebook/dinov2-small
    # How many of its layers are read: the last, and others a quarter of its depth apart.
    layers: 3
    # A frozen ResNet-18 for the skip connections.
    detail_model: timm/resnet18.a1_in1k
    # Channels of the upper layers; each upsampling layer has half as many.
    width: 48
  # A checkpoint that vosflow trained, by path or URL; null to train one.
  checkpoint: null
  # Pretrain for objectness on the `training` data.
  # pretrain: false
  # Fine-tuning steps on the given frame.
  # first_steps: 150
  # Adam's rate for them.
  # first_rate: 0.004
  # Steps on each later frame; 0 turns adaptation off.
  online_steps: 15
  # How many of those use the current frame.
  current_steps: 3
  # Adam's rate for them.
  # online_rate: 0.001
  # The weight of the current frame's loss.
  # current_weight: 0.5
  # Surer pixels are positive examples.
  # positive_threshold: 0.9
  # Less likely pixels are negative examples too, so a mask cannot creep outward.
  # negative_threshold: 0.05
  # Pixels further from the last mask are negative.
  # negative_distance: 170
  # Side of the square that erodes the last mask.
  # erosion: 3
  # The share of pixels that the loss covers.
  hardest: 0.25
  # Extra weight for a small object's pixels, from none (0) to full (1).
  # balance: 0.6
  # Train on a dreamed frame every second first-frame step.
  lucid: true
  # The weight of a dreamed frame's loss.
  # lucid_weight: 0.5
  # Keep dreaming in the online steps too.
  # lucid_online: true
  # The most that a dream enlarges the object.
  # lucid_zoom: 3.0
  # Reuse this many augmented frames, and as many dreams; null for fresh ones.
  # bank: 4
  # Augmented views that each prediction averages.
  # test_views: 1
  # Runs in the ensemble, each cached apart.
  # members: 1

# A back end of the papers' that has no checkpoint is trained on this data.
training:
  # A DAVIS or YouTube-VOS root to train on.
  videos: null
  # Its split.
  split: train
  # A COCO-format JSON file of instances.
  coco: null
  # The folder of its images; null for the file's own.
  coco_images: null
  # A PASCAL VOC root, which holds SegmentationObject.
  pascal: null
  # Seeds the weights and the examples.
  seed: 0
  # The detector's frozen part. Its neck and RPN are trained only on a hub backbone.
  rpn:
    # Optimiser steps.
    # steps: 100000
    # Examples in a step.
    # batch: 8
    # The peak rate.
    # learning_rate: 0.0001
    # SGD has momentum 0.9.
    optimiser: adam
    # Share of the rate for Box2Seg's or ReID's backbone; 0 freezes it.
    gentle_share: 1.0
    # The frames' short side.
    # side: 800
    # Reuse this many pairs, whose frozen features are kept; null for fresh ones.
    # pool: null
    # Other objects pasted into each pair.
    # pasted: 0
    # mmdetection's COCO checkpoint, by URL or path; null to use `backbone`.
    # mask_rcnn: https://download.openmmlab.com/mmdetection/v2.0/mask_rcnn/mask_rcnn_r101_fpn_2x_coco/mask_rcnn_r101_fpn_2x_coco_bbox_mAP-0.408__segm_mAP-0.366_20200505_071027-14b391c7.pth
    # A ResNet of timm's or DETR's, on huggingface.co or in a folder.
    backbone: facebook/detr-resnet-50
    # The ResNet's depth: 18, 34, 50, 101 or 152.
    # depth: 101
    # The neck's width.
    # channels: 256
    # The finest level: 0 is stride 4, and 1 is stride 8.
    # first_level: 0
  # The conditional cascade head, on pairs of frames.
  detector:
    # Optimiser steps.
    # steps: 100000
    # Examples in a step.
    # batch: 8
    # The peak rate.
    # learning_rate: 0.01
    # SGD has momentum 0.9.
    # optimiser: sgd
    # Share of the rate for Box2Seg's or ReID's backbone; 0 freezes it.
    gentle_share: 1.0
    # The frames' short side.
    # side: 800
    # Reuse this many pairs, whose frozen features are kept; null for fresh ones.
    # pool: null
    # Other objects pasted into each pair.
    # pasted: 0
    # Width of the fully connected layers.
    # hidden: 1024
    # Pyramid levels that regions are read from.
    # levels: 4
    # Regions sampled for each pair and cascade stage.
    # regions: 512
  # DeepLabV3+ with the box as a fourth channel.
  box2seg:
    # Optimiser steps.
    # steps: 100000
    # Examples in a step.
    # batch: 8
    # The peak rate.
    # learning_rate: 0.0001
    # SGD has momentum 0.9.
    optimiser: adam
    # Share of the rate for Box2Seg's or ReID's backbone; 0 freezes it.
    # gentle_share: 1.0
    # timm's name for the backbone, such as resnet50.
    # architecture: xception65
    # Its ImageNet weights, on huggingface.co or in a folder.
    # backbone: timm/xception65.tf_in1k
    # The backbone's stages to keep.
    # stages: 4
    # The decoder's width.
    # channels: 256
    # Crops are stretched to this square.
    # side: 385
    # The share of pixels that the loss covers. A short schedule stalls on the hardest alone.
    # hardest: 0.25
    # Spread of the box's edges, here and in fine-tuning.
    # jitter: 0.05
    # Spread of a random rotation, scale and shear, likewise.
    # warp: 0.0
    # Other objects pasted into each frame.
    # pasted: 0
  # The 128-dimensional embedding, by batch-hard triplet loss.
  reid:
    # Optimiser steps.
    # steps: 100000
    # Identities in a step, with four crops of each.
    batch: 16
    # The peak rate.
    # learning_rate: 0.0001
    # SGD has momentum 0.9.
    optimiser: adam
    # Share of the rate for Box2Seg's or ReID's backbone; 0 freezes it.
    # gentle_share: 1.0
    # timm's name for the backbone.
    # architecture: wide_resnet50_2
    # Its ImageNet weights, on huggingface.co or in a folder.
    # backbone: timm/wide_resnet50_2.racm_in1k
    # Crops are stretched to this square.
    side: 128
    # The share of identities that are random places, for small data.
    # patches: 0.0
    # Make more identities by recolouring, for small data.
    # recolour: false
  # OnAVOS's pretraining: every object against the background.
  objectness:
    # Optimiser steps.
    steps: 20000
    # Examples in a step.
    batch: 1
    # The peak rate.
    learning_rate: 0.0001
    # SGD has momentum 0.9.
    optimiser: adam
    # Share of the rate for Box2Seg's or ReID's backbone; 0 freezes it.
    gentle_share: 1.0
  # OnAVOS's pretraining: every object against the background.
  domain_objectness:
    # Optimiser steps.
    steps: 20000
    # Examples in a step.
    batch: 1
    # The peak rate.
    learning_rate: 0.0001
    # SGD has momentum 0.9.
    optimiser: adam
    # Share of the rate for Box2Seg's or ReID's backbone; 0 freezes it.
    gentle_share: 1.0

# What a run writes beside its masks, tables and report.
outputs:
  # A video with the masks drawn on it.
  overlay: true
  # The most for the overlay's long side.
  overlay_side: 1280
  # Any of coco, mots, binary, cutouts, davis, youtube-vos.
  exports: []

# Where the work runs. Of these, only the precision is part of the cache's keys.
compute:
  # `auto` is CUDA if present.
  device: auto
  # `auto` is bf16 where the processor does it natively, else fp32, with int8 on x86 unless it has
  # AMX. int8 is for SAM 2.1's largest products only.
  precision: auto
  # The most threads for a job that runs a network.
  threads: 8
  # A job takes videos up to this many frames.
  batch_frames: 3000
  # How network jobs ask SLURM for a GPU: not at all, by --gpus, or by --gres.
  slurm_gpus: none

# For `snakemake davis` and `vosflow fetch`.
davis:
  # Where the data set goes.
  folder: data/DAVIS
  # Its archive.
  url: https://data.vision.ee.ethz.ch/csergi/share/davis/DAVIS-2017-trainval-480p.zip

# More runs beside the main one. All share the stages they have in common.
sweep:
  # Named sets of changed settings.
  variants: {}
  # Values for dotted keys; each combination is a run.
  grid: {}
  # A built-in set of variants.
  study: null
