#!/bin/bash
export PYTHONHASHSEED=0 PYTHONDONTWRITEBYTECODE=1
# Meson knows no list of architectures, so nvcc gets them as flags.
IFS=';' read -ra architectures <<<"${CUDAARCHS:-}"
for architecture in "${architectures[@]}"; do
  number=${architecture%-*}
  [[ $architecture == *-virtual ]] || export CUFLAGS+=" -gencode=arch=compute_$number,code=sm_$number"
  [[ $architecture == *-real ]] || export CUFLAGS+=" -gencode=arch=compute_$number,code=compute_$number"
done
[[ -f $BUILD_DIR/build.ninja ]] ||
  meson setup "$BUILD_DIR" --buildtype=release --prefix="$PREFIX" --libdir=lib "$@"
meson compile -C "$BUILD_DIR" --jobs "$JOBS"
[[ -z $ENVGEN_INSTALL ]] || meson install -C "$BUILD_DIR" --no-rebuild

# The build folder stays in the image. Meson has noted the time, temporary names and random ids for Visual Studio in it.
# What replaces them is as long, since these are pickles. A newer file would make Meson configure again.
rm -f "$BUILD_DIR"/meson-logs/*
for file in "$BUILD_DIR"/meson-private/{build,coredata}.dat; do
  LC_ALL=C sed -E -e 's/[0-9A-F]{8}(-[0-9A-F]{4}){3}-[0-9A-F]{12}/00000000-0000-0000-0000-000000000000/g' \
    -e 's|(/meson-private/tmp)[a-z0-9_]{8}|\100000000|g' "$file" >"$file.new"
  touch --reference="$file" "$file.new"
  mv "$file.new" "$file"
done
