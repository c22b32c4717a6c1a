# The papers' networks, and all training. Nothing here asks for a CPU build: conda picks CUDA
# builds of PyTorch and mmcv where the machine has a GPU.
# This file is part of the cache key, so the libraries that affect results are pinned.
channels:
  - conda-forge
dependencies:
  # mmcv is built only for older Python versions, and determines PyTorch's version.
  - python=3.12
  - pytorch=2.9.1
  - torchvision=0.24.1
  - mmcv=2.2.0
  - mmengine=0.10.7
  # With any other version, pip would replace conda's OpenCV and NumPy.
  - py-opencv=4.12.0=headless*
  - av=17.0.0
  - numpy=2.3.5
  - pillow=12.3.0
  - pycocotools=2.0.11
  - scipy=1.18.1
  - timm=1.0.27
  - filelock
  - h5py
  - imagecodecs
  - matplotlib-base
  - nvidia-ml-py
  - platformdirs
  - pooch
  - pydantic
  - pyyaml
  - shapely
  - tifffile
  - tqdm
  # For tests/openmmlab, which `make test` runs in this environment.
  - pytest
  - pip
  - pip:
      # The maintained forks, which import as mmdet and mmseg. The originals reject mmcv 2.2.
      - onedl-mmdetection==3.5.1
      - onedl-mmsegmentation==1.4.2
