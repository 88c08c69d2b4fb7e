#!/usr/bin/env bash
# image_check.sh cpu|gpu ROOTFS CONFIGURATION DEMO runs an image's server as a container engine would,
# and checks it: as process 1, with the image's user and environment, on a read-only root, and on a
# network that has only loopback. ROOTFS is a copy to spoil. Run through ./dev image.
set -euo pipefail

if [[ $1 != --unshared ]]; then exec unshare --mount --net "$0" --unshared "$@"; fi
target=$2 rootfs=$(realpath "$3") configuration=$4 demo=$5
root=$(dirname "$0")/..
# shellcheck source=scripts/toolchain.sh
source "$root/scripts/toolchain.sh"
# shellcheck source=scripts/gpus.sh
source "$root/scripts/gpus.sh"

values() { sed -n "s/^$1 //p" "$configuration"; }
user=$(values user)
mapfile -t environment < <(values env)
mapfile -t entrypoint < <(values entrypoint)
mapfile -t health < <(values health | tail -n +2)
# Compose adds a volume for the socket.
mapfile -t volumes < <(values volume && echo /run/spectrad)
enter=(env --ignore-environment "${environment[@]}" "$(type -P chroot)" --userspec="$user" "$rootfs")

scratch=$(mktemp -d)
server=''
clean_up() {
  if [[ -n $server ]]; then kill -KILL "$server" 2>/dev/null || true; fi
  rm -r "$scratch"
}
trap clean_up EXIT

# check CLAIM COMMAND shows what the command printed only if it fails.
check() {
  if "${@:2}" >"$scratch/check" 2>&1; then
    echo "$target: passed: $1"
  else
    cat "$scratch/check" >&2
    die "$target: FAILED: $1"
  fi
}

fails() { ! "$@"; }
inside() { "${enter[@]}" "$@"; }
has_no_file() { ! find "$rootfs" -xdev -regextype posix-extended -regex "$1" | grep .; }

# What the NVIDIA container runtime would add. The devices come with /dev.
lend_driver() {
  local folder=$rootfs/usr/local/nvidia/lib64
  mkdir -p "$folder"
  ldconfig --print-cache |
    sed -En 's/^\slib(cuda|nvidia-(ptxjitcompiler|nvvm[0-9]*|gpucomp))\.so\..*x86-64.* => //p' |
    xargs --no-run-if-empty cp -L --update --target-directory "$folder"
}

make_container() {
  local path
  ip link set lo up
  mount --bind "$rootfs" "$rootfs"
  for path in /dev /proc /sys; do mount --rbind "$path" "$rootfs$path"; done
  for path in "${volumes[@]}"; do mount --bind "$rootfs$path" "$rootfs$path"; done
  mount -o remount,bind,ro "$rootfs"
}

# start [FLAGS] waits for the server to be ready, and sets `server` to its process.
start() {
  local tenths
  : >"$scratch/server"
  unshare --pid --fork --mount-proc="$rootfs/proc" "${enter[@]}" "${entrypoint[@]}" "$@" \
    &>>"$scratch/server" &
  keeper=$!
  for ((tenths = 0; tenths < 1200; tenths++)); do
    sleep 0.1
    server=$(pgrep --parent "$keeper") || kill -0 "$keeper" 2>/dev/null || break
    if grep -q '^spectrad listening on' "$scratch/server"; then return; fi
  done
  cat "$scratch/server"
  return 1
}

stop() {
  kill -TERM "$server"
  timeout 60 tail --pid "$keeper" --sleep-interval 0.1 --follow /dev/null || return
  server=''
  wait "$keeper" || { cat "$scratch/server" && return 1; }
}

is_healthy() { nsenter --target "$server" --pid --mount "${enter[@]}" "${health[@]}"; }

# reaches_socket GROUPS calls as another user, who has these groups, from another network.
reaches_socket() {
  unshare --net --ipc env --ignore-environment "${environment[@]}" "$(type -P chroot)" \
    --userspec=1000:1000 --groups="$1" "$rootfs" spectra health --server local:/run/spectrad/socket
}

is_unprivileged_init() {
  grep -Pzq '(?s)\nUid:\t65532\t.*\nNSpid:[^\n]*\t1\n.*\nCapEff:\t0+\n' "/proc/$server/status"
}

is_unhealthy_when_frozen() {
  local status=0
  kill -STOP "$server"
  is_healthy || status=$?
  kill -CONT "$server"
  ((status == 1))
}

# In the first place where gRPC looks. Mozilla's list has about a hundred authorities.
has_ca_bundle() {
  local count
  count=$(inside grep -c 'BEGIN CERTIFICATE' /etc/ssl/certs/ca-certificates.crt) && ((count >= 50))
}

# The loader only complains of a library that it cannot preload.
loads_cufft() {
  local libraries=(/usr/local/cuda/lib64/lib{cufft.so.12,{nvJitLink,nvrtc}.so.13,nvrtc-builtins.so.13.0})
  inside env LD_BIND_NOW=1 LD_PRELOAD="${libraries[*]}" spectrad --version 2>"$scratch/loader" &&
    ! grep . "$scratch/loader"
}

refuses_to_start() {
  local status=0
  fails start || return
  wait "$keeper" || status=$?
  ((status == 1)) && grep -q 'needs a working GPU' "$scratch/server"
}

megabytes=$(du --summarize --apparent-size --block-size=MB "$rootfs" | grep -Eo '^[0-9]+')
if [[ $target == cpu ]]; then
  check "$megabytes MB is under 200 MB" test "$megabytes" -lt 200
else
  echo "gpu: $megabytes MB"
  check "no FFTW" has_no_file '.*fftw.*'
  if has_nvidia_driver; then lend_driver; fi
fi
check "no compiler" has_no_file '.*/(cc1|cc1plus|bin/([^/]*-)?(cc|c\+\+|gcc|g\+\+|clang|nvcc|as|ld))'
while read -r name _; do
  [[ -d $rootfs/opt/spectrad/licenses/$name ]] || die "$target: FAILED: no licence text for $name"
done <"$rootfs/opt/spectrad/licenses/index.tsv"
echo "$target: passed: every package has its licence text"

make_container
check "the user is 65532:65532" test "$(inside id -u):$(inside id -g)" = 65532:65532
check "the root is read-only" fails inside touch /tmp/probe
check "spectra runs" inside spectra --version
check "the user can read a CA bundle" has_ca_bundle

if [[ $target == gpu ]]; then
  # shellcheck disable=SC2016 # The variable is the image's.
  check "the kernel cache is writable" inside sh -euc 'touch "$CUDA_CACHE_PATH/probe"'
  check "cuFFT and its libraries load" loads_cufft
  inspect_gpus
  if [[ -n $gpu_problem ]]; then
    check "without a GPU, the server says so and exits with 1" refuses_to_start
    echo "gpu: SKIPPED, because $gpu_problem: the demo, the health check and SIGTERM"
    exit
  fi
fi

check "the server starts" start
check "it is process 1, and has no privileges" is_unprivileged_init
check "the health check passes" is_healthy
if ip -6 address show dev lo | grep -q ::1; then
  check "it answers over IPv6" inside spectra health --server '[::1]:50051'
fi
check "the demo finds every tone" "$demo" 127.0.0.1:50051
check "the health check fails while the server is frozen" is_unhealthy_when_frozen
check "SIGTERM ends it with 0" stop

check "it starts on another port" start --listen 0.0.0.0:6000 --local_socket /run/spectrad/socket
check "the health check follows" is_healthy
check "the group 65532 reaches the local socket" reaches_socket 65532
check "no other group does" fails reaches_socket 1000
check "SIGTERM ends it with 0" stop
