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
