name: voirdire
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pytorch-cpu  # pytorch-gpu on a machine with CUDA
  - pip
  - pip:
      - -e .[4bit]
