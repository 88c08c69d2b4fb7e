#!/usr/bin/env bash
# image_compile.sh cpu|gpu OUT builds what an image holds: OUT/spectrad, and for the GPU OUT/cuda.
# The Dockerfile runs it, in the folder where it has installed the toolchain.
set -euo pipefail

root=$PWD
scripts=$(cd "$(dirname "$0")" && pwd)
out=$2
# shellcheck source=scripts/toolchain.sh
source "$scripts/toolchain.sh"

cuda=0 options=() nvidia_packages=()
if [[ $1 == gpu ]]; then
  cuda=1
  options=(-DCMAKE_CUDA_COMPILER_LAUNCHER=ccache -DSPECTRAD_CUDA_ARCH="${SPECTRAD_CUDA_ARCH:-}")
  nvidia_packages=(libcufft libnvjitlink cuda-nvrtc)
fi
use_toolchain "$cuda"

# The GPU image has no CPU back end, which would bring in FFTW and the GPL.
cmake -S "$scripts/.." -B build -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
  -DCMAKE_PREFIX_PATH="$toolchain" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
  -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=16 \
  -DSPECTRAD_TESTS=OFF -DSPECTRAD_CUDA="$cuda" -DSPECTRAD_CPU=$((!cuda)) "${options[@]}"
cmake --build build --parallel "$(nproc)" --target spectrad spectra
"$scripts/package.sh" "$root/build" --into "$out/spectrad" ca-certificates "${nvidia_packages[@]}"
# The toolchain's bundle, because the builder's own may hold the authorities of a private mirror.
install -D -m 644 "$toolchain/ssl/cacert.pem" "$out/spectrad/share/ca-certificates.crt"
install "$scripts/image_health.sh" "$out/spectrad/bin/spectrad-health"

if ((cuda)); then
  # Unchanged, and under the names by which they are loaded. Each finds the next in its own folder.
  mkdir "$out/cuda"
  for name in cufft nvJitLink nvrtc nvrtc-builtins; do
    libraries=("$toolchain/lib/lib$name".so.*)
    install -m 644 "${libraries[0]}" "$out/cuda/$(patchelf --print-soname "${libraries[0]}")"
  done
fi
