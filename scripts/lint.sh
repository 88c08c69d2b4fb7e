#!/usr/bin/env bash
# lint.sh BUILD_DIR checks every source file; lint.sh --format formats them. Run through ./dev.
set -euo pipefail
cd "$(dirname "$0")/.."

mapfile -t sources < <(find client kernels proto server tests -regex '.*\.\(h\|cc\|cu\|cuh\)' | sort)

if [[ $1 == --format ]]; then
  clang-format -i "${sources[@]}"
  ruff format --quiet
  buf format --write
  exit
fi

clang-format --dry-run --Werror "${sources[@]}"
buf lint
buf breaking --against proto/released.binpb
buf format --diff --exit-code
ruff check --quiet
ruff format --check --quiet
mypy
shellcheck --external-sources dev .ci/run scripts/*.sh
# clang-tidy cannot read nvcc's command lines, so nvcc's warnings, as errors, check the .cu files.
# It sees each target's .cc files as the one unit that the build makes of them.
run-clang-tidy -quiet -hide-progress -p "$1" -j "$(nproc)" \
  -extra-arg=--gcc-toolchain="$CONDA_PREFIX" -extra-arg=--sysroot="$CONDA_BUILD_SYSROOT" \
  -extra-arg=-Wno-unknown-warning-option -extra-arg=-Wthread-safety \
  "(?<!_proto\.dir)/Unity/.*\.cxx$|^$PWD/(client|kernels|server|tests)/.*\.cc$"
echo "lint: clean"
