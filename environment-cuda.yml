# What ./dev adds to environment.yml for the CUDA back end.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=13.0
  - cuda-cudart-dev
  - cuda-cudart-static
  - cuda-nvcc
  - cuda-nvrtc-dev
  - cuda-nvtx-dev
  - libcufft-dev
  - libnvjitlink=13.0
