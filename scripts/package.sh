#!/usr/bin/env bash
# package.sh BUILD_DIR [--tests] writes an archive that needs only glibc. Run through ./dev.
# package.sh BUILD_DIR --into DIR [PACKAGES] lays out only the programs, their libraries and the
# licences, with those of PACKAGES too.
set -euo pipefail
cd "$(dirname "$0")/.."

build_dir=$1
records=$CONDA_PREFIX/conda-meta

# field NAME RECORD prints a string from a conda package's record.
field() {
  sed -n "s/^ \{1,4\}\"$1\": \"\(.*\)\",\?\$/\1/p" "$2" | tail -n 1
}

# Gives the programs in $stage every library that they have from the toolchain. cuFFT is loaded at
# run time, so it stays.
add_libraries() (
  cd "$stage"
  mapfile -t programs < <(find . -type f -printf '%P\n' | grep -E '^(bin|libexec)/')
  ldd "${programs[@]}" | sed -n 's/.* => \(.*\) (0x.*/\1/p' | sort -u |
    while read -r library; do
      if [[ $library == "$CONDA_PREFIX"/* ]]; then cp -L "$library" lib; fi
    done
  chmod 644 lib/*
  "$STRIP" --strip-unneeded "${programs[@]}" lib/lib{stdc++,gcc_s}.so*
  for file in "${programs[@]}" lib/*; do
    # shellcheck disable=SC2016 # $ORIGIN is for the loader.
    patchelf --set-rpath '$ORIGIN/../lib' "$file"
  done
)

# Prints the records of the packages that are in $stage/lib, that are compiled in, or that are named.
shipped_records() {
  local name names=(cli11 fast_float font-ttf-dejavu-sans-mono libarchive nlohmann_json "$@")
  if grep -Eq '^SPECTRAD_CUDA:BOOL=(1|ON)$' "$build_dir/CMakeCache.txt"; then
    names+=(cuda-cccl_linux-64 cuda-cudart-static_linux-64 cuda-nvtx-dev)
  fi
  for name in "${names[@]}"; do grep -lF "\"name\": \"$name\"" "$records"/*.json; done
  grep -lF "$(find "$stage/lib" -type f -printf '"lib/%f"\n')" "$records"/*.json
}

# add_licenses [PACKAGES] lists what is shipped in licenses/index.tsv, with the texts beside it.
add_licenses() {
  local shipped record name package texts
  shipped=$(shipped_records "$@" | sort -u)
  mkdir "$stage/licenses"
  while read -r record; do
    name=$(field name "$record")
    printf '%s\t%s\t%s\n' "$name" "$(field version "$record")" "$(field license "$record")"
    # Most texts are not installed, but stay in the installer's cache.
    package=$(field extracted_package_dir "$record")
    for texts in "$package"/{info,share}/licenses; do
      if [[ -d $texts ]]; then cp -rLT --no-preserve=mode "$texts" "$stage/licenses/$name"; fi
    done
    [[ -d $stage/licenses/$name ]] || echo "package: found no licence text for $name" >&2
  done <<<"$shipped" >"$stage/licenses/index.tsv"
}

add_programs() {
  mkdir -p "$stage/bin" "$stage/lib"
  cp "$build_dir"/bin/{spectrad,spectra} "$stage/bin"
  add_libraries
  add_licenses "$@"
}

if [[ ${2:-} == --into ]]; then
  stage=$3
  add_programs "${@:4}"
  exit
fi

version=$("$build_dir/bin/spectrad" --version)
name=spectrad-${version##* }-linux-x86_64${2:+-tests}
stage=$build_dir/package/$name
rm -rf "$stage"
mkdir -p "$stage" dist

cp -r CHANGELOG.md README.md deploy docs "$stage"
rm -f "$stage/deploy/.env"
cp --parents proto/spectrad/v1/*.proto "$stage"
if [[ ${2:-} == --tests ]]; then
  cp -r "$build_dir"/{libexec,python} pyproject.toml "$stage"
  find tests -name '*.py' -exec cp --parents -t "$stage" {} +
  cp --parents scripts/demo.sh "$stage"
fi
add_programs

tar -C "$build_dir/package" --owner=0 --group=0 -czf "dist/$name.tar.gz" "$name"
echo "dist/$name.tar.gz"
