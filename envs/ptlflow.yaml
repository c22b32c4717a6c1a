# PWC-Net and RAFT. ptlflow pins many libraries, so it lives apart.
channels:
  - conda-forge
dependencies:
  # ptlflow refuses anything newer.
  - python=3.13
  - pytorch=2.10
  - torchvision
  - py-opencv=4.13.*=headless*
  - av
  - filelock
  - h5py
  - imagecodecs
  - nvidia-ml-py
  - pyyaml
  - tifffile
  - tqdm
  - platformdirs
  - pycocotools
  - pydantic
  - pip
  - pip:
      - ptlflow>=0.4.2,<0.5
