# shellcheck shell=bash
# Installs the pinned toolchain under .toolchain/ and activates it. Sourced by ./dev, which sets root.

toolchain=${root:?}/.toolchain/env

die() {
  echo "./dev: $*" >&2
  exit 1
}

download() {
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --retry 3 --output "$2" "$1"
  elif command -v wget >/dev/null; then
    wget --quiet --output-document "$2" "$1"
  else
    die "found none of micromamba, mamba, conda, curl and wget: install one"
  fi || die "cannot download $1"
}

# Fetches micromamba to the path given, and checks it against the checksum published beside it.
fetch_micromamba() {
  local releases=https://github.com/mamba-org/micromamba-releases/releases
  local url=$releases/download/2.3.2-0/micromamba-linux-64 published actual
  echo "Fetching $url" >&2
  mkdir -p "$(dirname "$1")"
  download "$url" "$1.part"
  download "$url.sha256" "$1.sha256"
  published=$(cut -c 1-64 "$1.sha256")
  actual=$(sha256sum "$1.part" | cut -c 1-64)
  if [[ $actual != "$published" ]]; then
    rm -f "$1.part"
    die "micromamba has the checksum $actual, but its makers publish $published"
  fi
  chmod +x "$1.part"
  mv "$1.part" "$1"
}

# Sets `installer` to a program that installs conda packages.
find_installer() {
  local name
  for name in micromamba mamba conda; do
    if installer=$(type -P "$name"); then return; fi
  done
  installer=$root/.toolchain/micromamba
  export MAMBA_ROOT_PREFIX=$root/.toolchain/cache
  [[ -x $installer ]] || fetch_micromamba "$installer"
}

list_packages() {
  sed -n '/^dependencies:/,$s/^  - //p' "$1"
}

# Installs what is missing, with CUDA if the argument is 1, and activates the toolchain.
use_toolchain() {
  [[ $(uname -sm) == "Linux x86_64" ]] || die "the toolchain is for Linux on x86-64; use plain CMake"
  [[ $root != *[[:space:]]* ]] || die "conda's compilers fail in a path with spaces; move '$root'"
  local packages stamp=$toolchain/spectrad-packages installer script
  mapfile -t packages < <(
    list_packages "$root/environment.yml"
    if (($1)); then list_packages "$root/environment-cuda.yml"; fi
  )
  if [[ ! -f $stamp ]] || printf '%s\n' "${packages[@]}" | grep -vxF -f "$stamp" >/dev/null; then
    find_installer
    echo "Installing the toolchain into $toolchain" >&2
    rm -rf "$toolchain"
    "$installer" create --yes --quiet --prefix "$toolchain" --override-channels \
      --channel conda-forge "${packages[@]}" >&2 || die "$installer could not install the toolchain"
    printf '%s\n' "${packages[@]}" >"$stamp"
  fi

  export CONDA_PREFIX=$toolchain PATH=$toolchain/bin:$PATH
  export CCACHE_DIR=$root/.toolchain/ccache CCACHE_BASEDIR=$root
  set +u # The packages' own scripts read unset variables.
  for script in "$toolchain"/etc/conda/activate.d/{activate-*,*cuda*}.sh; do
    # shellcheck source=/dev/null
    if [[ -f $script ]]; then source "$script" >/dev/null; fi
  done
  set -u
}

# PyTorch is a peer in the GPU benchmarks only, and is large, so it is installed on first use.
use_torch() {
  python -c 'import torch' 2>/dev/null || python -m pip install --quiet 'torch==2.11.*' >&2 ||
    die "pip could not install PyTorch"
}

# Sets `go` to a Go that can build ghz: the one on PATH if it is 1.23 or newer, else conda-forge's.
find_go() {
  local prefix=$root/.toolchain/go/env installer
  if go=$(type -P go) && [[ $("$go" version) =~ go1\.([0-9]+) ]] && ((BASH_REMATCH[1] >= 23)); then
    return
  fi
  go=$prefix/bin/go
  if [[ ! -x $go ]]; then
    find_installer
    echo "Installing Go into $prefix" >&2
    rm -rf "$prefix"
    "$installer" create --yes --quiet --prefix "$prefix" --override-channels \
      --channel conda-forge go-nocgo=1.26 >&2 || die "$installer could not install Go"
  fi
}

# Builds the pinned ghz into .toolchain/bin, unless it is there.
install_ghz() {
  local version=v0.121.0 bin=$root/.toolchain/bin go
  if [[ -x $bin/ghz && $("$bin/ghz" --version 2>&1) == "$version" ]]; then return; fi
  find_go
  echo "Building ghz $version into $bin" >&2
  # These shorten the build and leave the code that sends load as it is: the compiler collects
  # garbage only near its limit, writes no debug information, and does not optimise Envoy's
  # messages, which serve only xds:// addresses.
  GOGC=off GOMEMLIMIT=1GiB CGO_ENABLED=0 GOBIN=$bin GOPATH=$root/.toolchain/go \
    GOMODCACHE=$root/.toolchain/go/pkg/mod GOCACHE=$root/.toolchain/go/cache \
    "$go" install -modcacherw -gcflags=all=-dwarf=false \
    -gcflags='github.com/envoyproxy/...=-dwarf=false -N -l' \
    -ldflags="-s -w -X main.version=$version" "github.com/bojand/ghz/cmd/ghz@$version" >&2 ||
    die "Go could not install ghz"
}
