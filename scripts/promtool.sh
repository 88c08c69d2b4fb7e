#!/usr/bin/env bash
# Puts promtool, which checks the metrics page in the tests, into .toolchain/bin unless there is one.
# conda-forge lacks it, so it is taken out of Debian's prometheus package. Nothing is installed.
set -euo pipefail

bin=$(cd "$(dirname "$0")/.." && pwd)/.toolchain/bin
if [[ -x $bin/promtool ]] || command -v promtool >/dev/null; then exit; fi
if ! command -v apt-get >/dev/null; then
  echo "$0: found no apt-get; put promtool on PATH" >&2
  exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
# As root, apt downloads under another user's name.
chmod 711 .
mkdir -m 777 package
cd package

echo "Unpacking promtool into $bin" >&2
if ! apt-get -qq download prometheus 2>/dev/null; then
  # The system's package lists are missing or stale. Lists of our own need no root.
  mkdir -p "$work/lists/partial"
  own=(-o Dir::State::Lists="$work/lists" -o Dir::Cache="$work")
  apt-get -qq "${own[@]}" update
  apt-get -qq "${own[@]}" download prometheus
fi
mkdir -p "$bin"
dpkg-deb --fsys-tarfile prometheus_*.deb | tar -xO ./usr/bin/promtool >"$bin/promtool.part"
chmod +x "$bin/promtool.part"
mv "$bin/promtool.part" "$bin/promtool"
