#!/usr/bin/env bash
# package.sh BUILD_DIR [--tests] writes an archive that needs only glibc. Run through ./dev.
set -euo pipefail
cd "$(dirname "$0")/.."

build_dir=$1
version=$("$build_dir/bin/spectrad" --version)
name=spectrad-${version##* }-linux-x86_64${2:+-tests}
stage=$build_dir/package/$name
rm -rf "$stage"
mkdir -p "$stage/bin" "$stage/lib" dist

cp "$build_dir"/bin/{spectrad,spectra} "$stage/bin"
cp -r README.md deploy docs "$stage"
cp --parents proto/spectrad/v1/*.proto "$stage"
if [[ ${2:-} == --tests ]]; then
  cp -r "$build_dir"/{libexec,python} pyproject.toml "$stage"
  find tests -name '*.py' -exec cp --parents -t "$stage" {} +
  cp --parents scripts/demo.sh "$stage"
fi

# Every library that comes from the toolchain goes along. cuFFT is loaded at run time, so it stays.
mapfile -t programs < <(find "$stage" -type f -printf '%P\n' | grep -E '^(bin|libexec)/')
(cd "$stage" && ldd "${programs[@]}") | sed -n 's/.* => \(.*\) (0x.*/\1/p' | sort -u |
  while read -r library; do
    if [[ $library == "$CONDA_PREFIX"/* ]]; then cp -L "$library" "$stage/lib"; fi
  done
cd "$stage"
chmod u+w lib/*
"$STRIP" --strip-unneeded "${programs[@]}" lib/lib{stdc++,gcc_s}.so*
for file in "${programs[@]}" lib/*; do
  # shellcheck disable=SC2016 # $ORIGIN is for the loader.
  patchelf --set-rpath '$ORIGIN/../lib' "$file"
done
cd - >/dev/null

tar -C "$build_dir/package" --owner=0 --group=0 -czf "dist/$name.tar.gz" "$name"
echo "dist/$name.tar.gz"
