#!/usr/bin/env bash
# image.sh BUILD_DIR [cpu|gpu] builds the Dockerfile's targets without a Docker engine or a registry,
# and checks them. image.sh --ready [cpu|gpu] only says whether it could. Run through ./dev.
set -euo pipefail
cd "$(dirname "$0")/.."

root=$PWD
# shellcheck source=scripts/toolchain.sh
source scripts/toolchain.sh

case ${*:2} in
  "") targets=(cpu gpu) ;;
  cpu | gpu) targets=("$2") ;;
  *) die "the image is '${*:2}', but must be cpu or gpu" ;;
esac
((EUID == 0)) || die "image needs root, for debootstrap and mounts; 'docker build' needs neither"
for program in buildah debootstrap ip nsenter pgrep unshare; do
  type -P "$program" >/dev/null ||
    die "found no $program: install buildah, debootstrap, iproute2, procps and util-linux"
done
if [[ $1 == --ready ]]; then exit; fi

demo=$1/libexec/spectrad_demo
work=$root/build-image
suite=$(sed -n 's/^ARG RUNTIME_BASE=debian:\([a-z]*\)-slim$/\1/p' Dockerfile)
base=localhost/debian:$suite

# The store is our own, so that pruning it touches nobody else's images.
buildah() {
  command buildah --storage-driver vfs --root "$work/store" --runroot "$work/run" "$@"
}

# Stands in for debian:SUITE-slim. The mirror is this machine's if it runs Debian.
make_base() {
  local mirror container rootfs
  # shellcheck disable=SC2016 # $(REPO_URI) is for apt.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null | tail -n 1) ||
    true
  container=$(buildah from scratch)
  rootfs=$(buildah mount "$container")
  echo "Making $base with debootstrap"
  debootstrap --variant=minbase "$suite" "$rootfs" ${mirror:+"$mirror"} >"$work/debootstrap.log" ||
    { tail "$work/debootstrap.log" >&2 && exit 1; }
  find "$rootfs"/{dev,usr/share/{doc,info,locale,man},var/{cache/apt,lib/apt/lists}} \
    -type f,c ! -name copyright -delete
  rm "$rootfs"/etc/{hostname,resolv.conf}
  buildah commit --quiet --rm "$container" "$base" >/dev/null
}

# lend FILE PATH lets the build stages read FILE, if there is one, at PATH. No layer keeps it.
lend() {
  if [[ -f $1 ]]; then lent+=(--volume "$(realpath "$1"):$2:ro"); fi
}

# The build stages reach packages as this machine does. buildah passes on the proxy variables.
lend_settings() {
  lent=(--volume "$work/ccache:/spectrad/.toolchain/ccache")
  { apt-config dump 2>/dev/null || true; } |
    sed -En '/^Acquire::(Check-|https?::Proxy)/p' >"$work/apt.conf"
  lend "$work/apt.conf" /etc/apt/apt.conf.d/90host
  lend "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" \
    /usr/local/share/ca-certificates/host.crt
  lend "${CONDARC:-$HOME/.condarc}" /root/.condarc
  lend "${MAMBARC:-$HOME/.mambarc}" /root/.mambarc
  lend "$(type -P micromamba)" /usr/local/bin/micromamba
}

# build STAGE [BUILDAH FLAGS]
build() {
  buildah bud --isolation chroot --format docker --layers --pull-never \
    --build-arg BUILD_BASE="$base" --build-arg RUNTIME_BASE="$base" \
    --target "$1" --tag "localhost/spectrad:$1" "${@:2}" .
}

# Prints what image_check.sh needs of an image's configuration, as lines of KEY VALUE.
configuration() {
  # shellcheck disable=SC2016 # A Go template.
  buildah inspect --type image --format '{{with .Docker.Config}}user {{.User}}
{{range .Env}}env {{.}}
{{end}}{{range .Entrypoint}}entrypoint {{.}}
{{end}}{{range .Cmd}}entrypoint {{.}}
{{end}}{{range .Healthcheck.Test}}health {{.}}
{{end}}{{range $path, $_ := .Volumes}}volume {{$path}}
{{end}}{{end}}' "$1"
}

mkdir -p "$work/ccache"
exec {lock}>"$work/lock"
flock "$lock"
trap 'buildah rm --all >/dev/null' EXIT
buildah inspect --type image "$base" &>/dev/null || make_base
lend_settings

for target in "${targets[@]}"; do
  arguments=()
  if [[ $target == gpu ]]; then
    arguments=(--build-arg SPECTRAD_CUDA_ARCH="${SPECTRAD_CUDA_ARCH:-}")
  fi
  # With a name of its own, the latest build stage outlives the pruning and serves as the cache.
  build "$target-build" "${arguments[@]}" "${lent[@]}"
  build "$target" "${arguments[@]}"
  buildah rmi --prune >/dev/null

  image=localhost/spectrad:$target
  configuration "$image" >"$work/$target.config"
  container=$(buildah from --pull-never "$image")
  scripts/image_check.sh "$target" "$(buildah mount "$container")" "$work/$target.config" "$demo"
done
