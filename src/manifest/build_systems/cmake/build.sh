#!/bin/bash
# So that `make test` fails if it finds no test. As a -D flag, CMake would warn of it in a project without tests.
echo 'set(CMAKE_CTEST_ARGUMENTS --no-tests=error CACHE STRING "")' >"$BUILD_DIR/envgen.cmake"
# Without `:PATH`, CMake may take the library folder as relative to the current one.
cmake -S . -B "$BUILD_DIR" -C "$BUILD_DIR/envgen.cmake" -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$PREFIX" \
  -DCMAKE_INSTALL_LIBDIR:PATH=lib -DCMAKE_POSITION_INDEPENDENT_CODE=ON "$@"
cmake --build "$BUILD_DIR" --parallel "$JOBS"
[[ -z $ENVGEN_INSTALL ]] || cmake --install "$BUILD_DIR"
