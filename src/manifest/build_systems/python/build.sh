#!/bin/bash
export PYTHONDONTWRITEBYTECODE=1
# How PyTorch, CMake and CuPy are told the job count.
export MAX_JOBS=${MAX_JOBS:-$JOBS} CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$JOBS}
export CUPY_NUM_BUILD_JOBS=${CUPY_NUM_BUILD_JOBS:-$JOBS}
# scikit-build-core would take a folder with a random name, and that can reach a binary.
export SKBUILD_BUILD_DIR=${SKBUILD_BUILD_DIR:-$BUILD_DIR/scikit-build}
action=(wheel --wheel-dir "$PREFIX/wheels")
[[ -z $ENVGEN_INSTALL ]] || action=(install)
pip "${action[@]}" --verbose --no-deps --check-build-dependencies "$@" .
