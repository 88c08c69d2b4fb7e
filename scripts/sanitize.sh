# shellcheck shell=bash
# Builds with clang's sanitizers, without CUDA, and runs the tests or a fuzzer. Sourced by ./dev.

# build_sanitized KIND [TARGETS] builds into a folder of its own, and sets `build_dir` to that.
build_sanitized() {
  local kind=$1
  shift
  build_dir=${root:?}/build-$kind
  if [[ ! -f $build_dir/build.ninja ]]; then
    local flags="--gcc-toolchain=$CONDA_PREFIX --sysroot=$CONDA_BUILD_SYSROOT"
    CC=clang-22 CXX=clang++-22 CFLAGS=$flags CXXFLAGS=$flags \
      cmake -S "$root" -B "$build_dir" -G Ninja --fresh --log-level=WARNING \
      -DCMAKE_PREFIX_PATH="$CONDA_PREFIX" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
      -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=16 \
      -DSPECTRAD_CUDA=OFF -DSPECTRAD_SANITIZE="$kind"
  fi
  cmake --build "$build_dir" --parallel "$(nproc)" --target "${@:-all}" -- -k 0
} >&2

# test_sanitized KIND [TEST PROGRAMS] [PYTEST FILES]
test_sanitized() {
  local kind=$1 name programs=() files=() targets
  shift
  case $kind in
    address) ;;
    # The prebuilt gRPC hides its locking from ThreadSanitizer.
    thread) (($#)) || set -- kernels_test backend_test batching_test core_test standby_test ;;
    *) die "--sanitize is '$kind', but must be address or thread" ;;
  esac
  for name; do
    if [[ $name == *.py ]]; then files+=("$(realpath "$name")"); else programs+=("$name"); fi
  done
  targets=("${programs[@]}")
  if ((${#files[@]})); then targets+=(spectrad spectrad_faulty spectrad_python); fi
  build_sanitized "$kind" "${targets[@]}"
  export UBSAN_OPTIONS=print_stacktrace=1
  export TSAN_OPTIONS=halt_on_error=1:suppressions=$root/tests/sanitizers/thread.supp
  export LSAN_OPTIONS=print_suppressions=0:suppressions=$root/tests/sanitizers/leak.supp
  for name in "${programs[@]}"; do "$build_dir/libexec/$name" --gtest_brief=1; done
  if (($# == 0)); then
    ctest --test-dir "$build_dir" --output-on-failure --no-tests=error --parallel "$(nproc)"
  elif ((${#files[@]} == 0)); then
    return
  fi
  cd "$root" && SPECTRAD_BUILD_DIR=$build_dir python -m pytest -m 'not unsanitized' "${files[@]}"
}

# fuzz TARGET [SECONDS] [LIBFUZZER ARGUMENTS]
fuzz() {
  local target=${1:-} seconds=${2:-600}
  [[ -n $target && -d $root/tests/fuzz/inputs/$target ]] ||
    die "the fuzzer is '$target', but must be request, socket, npy, sigmf, text or wav"
  build_sanitized fuzzer "fuzz_$target"
  local found=$build_dir/$target
  mkdir -p "$found/corpus"
  "$build_dir/libexec/fuzz_$target" -max_total_time="$seconds" -max_len=2048 -timeout=20 \
    -artifact_prefix="$found/" "$found/corpus" "$root/tests/fuzz/inputs/$target" "${@:3}"
}
