input: null
split: null
year: null
videos: []
mask: null
prompts: null
clicks: []
out: results
name: default
preset: paper-small
method: pipeline
baseline: false
frames:
  start: 0
  end: null
  stride: 1
  fps: 24.0
flow:
  backend: dis
  cut_threshold: 1.0
  dis:
    side: 240
  ptlflow:
    architecture: pwcnet
    checkpoint: https://github.com/hmorimitsu/ptlflow/releases/download/weights1/pwcdcnet-sintel-c7d08a46.ckpt
    side: 480
detections:
  backend: rcnn
  max_step: 1
  max_change: 0.18
  min_agreement: 0.6
  look_back: 0
  sam2:
    model: facebook/sam2.1-hiera-tiny
    side: 640
    memories: 6
    margin: 12
    drop_twins: true
  rcnn:
    checkpoint: null
    side: 416
    proposals: 150
    score_floor: 0.005
    nms_iou: 0.5
    max_detections: 3
masks:
  backend: deeplab
  fill_iou: 1.0
  sam2:
    model: facebook/sam2.1-hiera-tiny
    side: 544
    context: 0.25
    min_zoom: 1.5
    least_width: 10.0
    max_zoom: 3.2
    between: 0.55
    band: 8
    memories: 2
    steps: 30
    learning_rate: 0.0004
  deeplab:
    checkpoint: null
    steps: 100
    learning_rate: 3.0e-05
tracklets:
  min_iou: 0.05
  score_weight: 0.0
reid:
  backend: triplet
  dinov2:
    model: facebook/dinov2-small
    patches: 7
    colour_weight: 0.5
  triplet:
    checkpoint: null
tracks:
  similarity_weight: 0.8
  confidence_weight: 0.0
  min_length: 1
  max_overlap: 0.5
  own_part: null
  judge_disputes: false
  min_score: 0.0
  max_distance: null
  conflicts: trim
  shared_pixels: confident
  shed_strays: false
  best_only: false
onavos:
  backend: light
  side: 360
  upsampling: true
  light:
    model: facebook/dinov2-small
    layers: 3
    detail_model: timm/resnet18.a1_in1k
    width: 48
  checkpoint: null
  pretrain: false
  first_steps: 150
  first_rate: 0.004
  online_steps: 15
  current_steps: 3
  online_rate: 0.001
  current_weight: 0.5
  positive_threshold: 0.9
  negative_threshold: 0.05
  negative_distance: 170.0
  erosion: 3
  hardest: 0.25
  balance: 0.6
  lucid: true
  lucid_weight: 0.5
  lucid_online: true
  lucid_zoom: 3.0
  bank: 4
  test_views: 1
  members: 1
training:
  videos: null
  split: train
  coco: null
  coco_images: null
  pascal: null
  seed: 0
  rpn:
    steps: 1500
    batch: 2
    learning_rate: 0.001
    optimiser: adam
    gentle_share: 1.0
    side: 352
    pool: 240
    pasted: 4
    mask_rcnn: null
    backbone: facebook/detr-resnet-50
    depth: 50
    channels: 128
    first_level: 1
  detector:
    steps: 2500
    batch: 4
    learning_rate: 0.0002
    optimiser: adam
    gentle_share: 1.0
    side: 352
    pool: 450
    pasted: 4
    hidden: 192
    levels: 1
    regions: 48
  box2seg:
    steps: 1200
    batch: 4
    learning_rate: 0.002
    optimiser: adam
    gentle_share: 0.03
    architecture: resnet50
    backbone: facebook/detr-resnet-50
    stages: 3
    channels: 96
    side: 193
    hardest: 1.0
    jitter: 0.1
    warp: 0.2
    pasted: 1
  reid:
    steps: 150
    batch: 16
    learning_rate: 3.0e-05
    optimiser: adam
    gentle_share: 0.0
    architecture: resnet18
    backbone: timm/resnet18.a1_in1k
    side: 128
    patches: 0.5
    recolour: true
  objectness:
    steps: 20000
    batch: 1
    learning_rate: 0.0001
    optimiser: adam
    gentle_share: 1.0
  domain_objectness:
    steps: 20000
    batch: 1
    learning_rate: 0.0001
    optimiser: adam
    gentle_share: 1.0
outputs:
  overlay: true
  overlay_side: 1280
  exports: []
compute:
  device: auto
  precision: auto
  threads: 8
  batch_frames: 3000
  slurm_gpus: none
davis:
  folder: data/DAVIS
  url: https://data.vision.ee.ethz.ch/csergi/share/davis/DAVIS-2017-trainval-480p.zip
sweep:
  variants: {}
  grid: {}
  study: null
