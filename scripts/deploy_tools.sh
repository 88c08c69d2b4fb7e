#!/usr/bin/env bash
# Puts the programs that the tests of deploy/ need into .toolchain/bin. Needs no root.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=scripts/toolchain.sh
source "$root/scripts/toolchain.sh"
bin=$root/.toolchain/bin
mkdir -p "$bin"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

install_from_conda_forge() {
  local packages=(docker-compose=5.5 go-yq=4.53 kustomize=5.8) installer name
  local prefix=$root/.toolchain/deploy/env
  local stamp=$prefix/spectrad-packages
  if [[ ! -f $stamp || $(<"$stamp") != "${packages[*]}" ]]; then
    find_installer
    echo "Installing ${packages[*]} into $prefix" >&2
    rm -rf "$prefix"
    "$installer" create --yes --quiet --prefix "$prefix" --override-channels \
      --channel conda-forge "${packages[@]}" >&2 || die "$installer could not install them"
    echo "${packages[*]}" >"$stamp"
  fi
  for name in docker-compose kustomize yq; do ln -sf "../deploy/env/bin/$name" "$bin/$name"; done
}

# download_debs [APT OPTIONS] fetches both packages, and the libraries that HAProxy lacks here.
download_debs() {
  local libraries
  mapfile -t libraries < <(
    apt-get -qq "$@" --simulate --no-install-recommends install haproxy |
      awk '$1 == "Inst" && $2 ~ /^lib/ { print $2 }'
  )
  apt-get -qq "$@" download haproxy prometheus "${libraries[@]}"
}

# conda-forge has neither HAProxy nor promtool. The system's release fixes their versions.
unpack_from_debian() {
  local prefix=$root/.toolchain/deploy/debian package name
  if [[ ! -d $prefix ]]; then
    command -v apt-get >/dev/null ||
      die "found no apt-get: put haproxy, prometheus and promtool on PATH"
    echo "Unpacking HAProxy and Prometheus into $prefix" >&2
    # As root, apt downloads under another user's name.
    chmod 711 "$work"
    mkdir -m 777 "$work/packages"
    cd "$work/packages"
    if ! download_debs 2>/dev/null; then
      # The system's package lists are missing or stale. Lists of our own need no root.
      mkdir -p "$work/lists/partial"
      local own=(-o Dir::State::Lists="$work/lists" -o Dir::Cache="$work")
      apt-get -qq "${own[@]}" update
      download_debs "${own[@]}"
    fi
    rm -rf "$prefix.part"
    for package in *.deb; do dpkg-deb --extract "$package" "$prefix.part"; done
    mv "$prefix.part" "$prefix"
  fi
  for name in prometheus promtool; do ln -sf "../deploy/debian/usr/bin/$name" "$bin/$name"; done
  cat >"$bin/haproxy.part" <<'END'
#!/bin/sh
prefix=$(dirname "$0")/../deploy/debian
LD_LIBRARY_PATH=$prefix/usr/lib/x86_64-linux-gnu:$prefix/lib/x86_64-linux-gnu \
  exec "$prefix/usr/sbin/haproxy" "$@"
END
  chmod +x "$bin/haproxy.part"
  mv "$bin/haproxy.part" "$bin/haproxy"
}

install_from_conda_forge
if ! type -P haproxy prometheus promtool >/dev/null; then unpack_from_debian; fi
