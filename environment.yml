# The toolchain that ./dev installs. environment-cuda.yml adds to it.
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - ccache=4.14
  - cmake=4.4
  - gxx_linux-64=14
  - ninja=1.13
  - patchelf=0.19
  - pkg-config=0.29
  - sysroot_linux-64=2.28
  # Libraries
  - cli11=2.7
  - fftw=3.3.11
  - libgrpc=1.83
  - libsndfile=1.2
  # Tests
  - grpcio=1.83
  - grpcurl=1.9
  - gtest=1.18
  - numpy=2.4
  - pip
  - protobuf=7.35
  - pytest=9.1
  - python=3.11
  - scipy=1.17
  # Linters
  - buf=1.66
  - clang-22=22.1
  - clang-tools=22.1
  - mypy=2.3
  - ruff=0.16
  - shellcheck=0.11
