# What planning imports, for a Snakemake that has nothing else installed.
channels:
  - conda-forge
dependencies:
  - pip
  - pip:
      - av>=19.2
      - filelock>=4.7
      - h5py>=3.16
      - huggingface_hub>=2.10
      - imagecodecs
      - nvidia-ml-py>=13.620
      - opencv-python-headless>=5.1
      - pillow>=13.1
      - platformdirs>=4.16
      - pycocotools>=2.0.11
      - pydantic>=2.14
      - pyyaml>=6.0
      - scikit-image>=0.26
      - tifffile>=2027.1
