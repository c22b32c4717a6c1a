input: null
split: null
year: null
videos: []
mask: null
prompts: null
clicks: []
out: results
name: default
preset: default
method: pipeline
baseline: false
frames:
  start: 0
  end: null
  stride: 1
  fps: 24.0
flow:
  backend: dis
  cut_threshold: 0.7
  dis:
    side: 240
  ptlflow:
    architecture: pwcnet
    checkpoint: https://github.com/hmorimitsu/ptlflow/releases/download/weights1/pwcdcnet-sintel-c7d08a46.ckpt
    side: 480
detections:
  backend: sam2
  max_step: 8
  max_change: 0.18
  min_agreement: 0.6
  look_back: 4
  sam2:
    model: facebook/sam2.1-hiera-tiny
    side: 640
    memories: 6
    margin: 12
    drop_twins: true
  rcnn:
    checkpoint: null
    side: 800
    proposals: 1000
    score_floor: 0.005
    nms_iou: 0.5
    max_detections: 100
masks:
  backend: sam2
  fill_iou: 0.8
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
    steps: 300
    learning_rate: 1.0e-05
tracklets:
  min_iou: 0.05
  score_weight: 1.0
reid:
  backend: dinov2
  dinov2:
    model: facebook/dinov2-small
    patches: 7
    colour_weight: 0.5
  triplet:
    checkpoint: null
tracks:
  similarity_weight: 0.8
  confidence_weight: 0.7
  min_length: 1
  max_overlap: 0.8
  own_part: 0.05
  judge_disputes: true
  min_score: 0.5
  max_distance: 0.62
  conflicts: trim
  shared_pixels: smaller
  shed_strays: true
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
    steps: 100000
    batch: 8
    learning_rate: 0.0001
    optimiser: adam
    gentle_share: 1.0
    side: 800
    pool: null
    pasted: 0
    mask_rcnn: https://download.openmmlab.com/mmdetection/v2.0/mask_rcnn/mask_rcnn_r101_fpn_2x_coco/mask_rcnn_r101_fpn_2x_coco_bbox_mAP-0.408__segm_mAP-0.366_20200505_071027-14b391c7.pth
    backbone: facebook/detr-resnet-50
    depth: 101
    channels: 256
    first_level: 0
  detector:
    steps: 100000
    batch: 8
    learning_rate: 0.01
    optimiser: sgd
    gentle_share: 1.0
    side: 800
    pool: null
    pasted: 0
    hidden: 1024
    levels: 4
    regions: 512
  box2seg:
    steps: 100000
    batch: 8
    learning_rate: 0.0001
    optimiser: adam
    gentle_share: 1.0
    architecture: xception65
    backbone: timm/xception65.tf_in1k
    stages: 4
    channels: 256
    side: 385
    hardest: 0.25
    jitter: 0.05
    warp: 0.0
    pasted: 0
  reid:
    steps: 100000
    batch: 16
    learning_rate: 0.0001
    optimiser: adam
    gentle_share: 1.0
    architecture: wide_resnet50_2
    backbone: timm/wide_resnet50_2.racm_in1k
    side: 128
    patches: 0.0
    recolour: false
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
