# The pretrained backends. The pinned versions are part of the cache keys.
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - av==19.2.0
      - filelock>=4.7
      - h5py>=3.16
      - imagecodecs
      - jinja2>=3.1
      - matplotlib>=3.11
      - numpy==2.6.0
      - nvidia-ml-py>=13.620
      - opencv-python-headless==5.1.0.95
      - pillow==13.1.0
      - platformdirs>=4.16
      - pooch>=1.9
      - pycocotools==2.0.11
      - pydantic>=2.14
      - pyyaml>=6.0
      - scipy==1.18.1
      - tifffile>=2027.1
      - timm==1.1.0
      - torch==2.16.0
      - tqdm>=4.70
      - typer>=0.37
