#!/usr/bin/env bash
# demo.sh BUILD_DIR [FILE] starts a server, runs the demo's clients against it, and stops it.
set -euo pipefail

if (($# < 1 || $# > 2)); then
  echo "usage: ./dev demo [FILE]" >&2
  exit 2
fi
build_dir=$1
shift

# A named pipe, because after a signal bash cannot wait for a process substitution.
scratch=$(mktemp -d)
mkfifo "$scratch/output"
"$build_dir/bin/spectrad" --listen=127.0.0.1:0 >"$scratch/output" &
server=$!
stop_server() {
  kill "$server" 2>/dev/null || true
  wait "$server" || true
  rm -r "$scratch"
}
trap stop_server EXIT
exec {server_output}<"$scratch/output"

ready='^spectrad listening on ([^ ]+) '
if ! read -r -t 120 -u "$server_output" line || [[ ! $line =~ $ready ]]; then
  echo "demo: the server did not start" >&2
  exit 1
fi
printf '%s\n\n' "$line"
"$build_dir/libexec/spectrad_demo" "${BASH_REMATCH[1]}" "$@"
