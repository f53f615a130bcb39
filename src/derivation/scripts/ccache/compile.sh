#!/bin/bash
# compile.sh NAME ARGUMENT...: runs $ENVGEN_COMPILER under this name, through ccache if it compiles one file of the project.
export ENVGEN_COMPILER_NAME=$1
shift

# The digests of all files that a command reads.
inputs() {
  local words=()
  while (($#)); do
    case $1 in
      -o | -MF | -MT | -MQ | --output-file | --dependency-output | --dependency-target-name) shift ;;
      -o?* | -M* | -Wp,-M* | --generate-*dependenc* | -c | -dc | --compile | --device-c) ;;
      *) words+=("$1") ;;
    esac
    shift
  done
  set -o pipefail
  (exec -a "$ENVGEN_COMPILER_NAME" "$ENVGEN_COMPILER" "${words[@]}" -M -MT x) | sed 's/\\$//; s/^x *://' | xargs sha256sum | sha256sum
}

makes_object='' inputs='' has_source='' lists_headers=''
for word; do
  case $word in
    -c | -dc | --compile | --device-c) makes_object=1 ;;
    -MD | -Wp,-MD,* | --generate-dependencies-with-compile) lists_headers=all ;;
    -MMD | -Wp,-MMD,* | --generate-nonsystem-dependencies-with-compile) lists_headers=some ;;
    *.c | *.cc | *.cpp | *.cxx | *.c++ | *.C | *.cu) has_source=1 ;;
  esac
done
# What build systems try out has random names, and would only fill the cache.
if [[ ! $makes_object || ! $has_source || "$PWD $*" =~ CMakeScratch|CMakeTmp|CompilerId|meson-private|conftest ]]; then
  exec -a "$ENVGEN_COMPILER_NAME" "$ENVGEN_COMPILER" "$@"
fi
# ccache goes by the compiler's list of headers. This kind lacks the system's, which -isystem can make of the project's own.
if [[ $lists_headers == some ]] && ! inputs=$(inputs "$@" 2>/dev/null); then
  exec -a "$ENVGEN_COMPILER_NAME" "$ENVGEN_COMPILER" "$@"
fi

# The settings of a project or a base image are for another ccache.
unset "${!CCACHE_@}"
scratch=$ENVGEN_CCACHE_SCRATCH
read -r CCACHE_NAMESPACE <"$scratch/namespace"
export CCACHE_NAMESPACE CCACHE_CONFIGPATH=/dev/null CCACHE_DIR=/run/envgen/ccache/kept/entries CCACHE_MAXSIZE=5G
export CCACHE_TEMPDIR=$scratch CCACHE_PREFIX=$scratch/original CCACHE_STATSLOG=$scratch/ccache.log
# Files count by their bytes. The preprocessor's output would lack columns, and with nvcc all but one architecture.
export CCACHE_DEPEND=1 CCACHE_SLOPPINESS=include_file_ctime,include_file_mtime
case $ENVGEN_COMPILER in
  *nvcc) export CCACHE_COMPILERTYPE=nvcc ;;
  *clang | *clang-[0-9]*) export CCACHE_COMPILERTYPE=clang ;;
  *) export CCACHE_COMPILERTYPE=gcc ;;
esac
# The compiler counts by its bytes only if the project has built it. ccache takes two commands that differ only in their
# output's name for the same, but that name can reach the object.
facts="$ENVGEN_COMPILER $ENVGEN_COMPILER_NAME $PWD ${*@Q} ${NVCC_PREPEND_FLAGS:-} ${NVCC_APPEND_FLAGS:-} ${NVCC_CCBIN:-}"
export CCACHE_COMPILERCHECK="string:$facts $inputs"
[[ $ENVGEN_COMPILER =~ ^/(usr/(bin|lib)|opt/envgen|usr/local/cuda[^/]*)/ ]] || export CCACHE_EXTRAFILES=$ENVGEN_COMPILER

root=$scratch/ccache headers=()
[[ -x $root/usr/bin/ccache ]] || root=
[[ $lists_headers ]] || headers=(-MD -MF "$scratch/$$.d")
export ENVGEN_LIBRARY_PATH=${LD_LIBRARY_PATH:-}
LD_LIBRARY_PATH=$root/usr/lib/$HOSTTYPE-linux-gnu:$root/lib/$HOSTTYPE-linux-gnu exec "$root/usr/bin/ccache" "$ENVGEN_COMPILER" "$@" "${headers[@]}"
