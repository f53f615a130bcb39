#!/bin/bash
# steps.sh release|debug: the steps of the stage `compiled`, in the kept folders.
rm -rf /tmp/envgen /opt/project/wheels
# shellcheck source-path=SCRIPTDIR source=../project/environment.sh
. /run/envgen/project/environment.sh
# shellcheck source-path=SCRIPTDIR source=kept.sh
. /var/lib/envgen/run/kept.sh
_debug=()
# shellcheck source=/dev/null
. "$_own/inputs.sh"

if [[ $1 == debug ]]; then
  _args+=("${_debug[@]}")
  # The first for a script that runs CMake by itself, and the second for setuptools' extensions.
  export CMAKE_BUILD_TYPE=Debug DEBUG=1
  ((${#_debug[@]})) || export CFLAGS="${CFLAGS:-} -g -O0" CXXFLAGS="${CXXFLAGS:-} -g -O0" NVCC_APPEND_FLAGS="${NVCC_APPEND_FLAGS:-} -g -lineinfo"
fi
# Else what a failed rule has half written would count as made.
export GNUMAKEFLAGS="--eval=.DELETE_ON_ERROR: ${GNUMAKEFLAGS:-}"
echo "envgen: project compile"
cd /src
lay_out
_once_prepared=(ask prepared)
compile

# That is for wheels.
if [[ -d $_own/1 ]]; then
  trap 'ln -sfn "$_own/0" /run/envgen' EXIT
  ln -sfn "$_own/1" /run/envgen
  bash /run/envgen/scripts/try.sh
fi
