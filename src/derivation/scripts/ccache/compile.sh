#!/bin/bash
# compile.sh NAME ARGUMENT...: runs $ENVGEN_COMPILER under this name, through ccache if it compiles one file of the project.
export ENVGEN_COMPILER_NAME=$1
shift

# ccache knows only the short names of nvcc's options.
if [[ $ENVGEN_COMPILER == *nvcc ]]; then
  declare -A short=([--compile]=-c [--device-c]=-dc [--output-file]=-o [--dependency-output]=-MF [--dependency-target-name]=-MT
    [--generate-dependencies-with-compile]=-MD [--generate-nonsystem-dependencies-with-compile]=-MMD [--generate-dependency-targets]=-MP)
  words=()
  for word; do
    if [[ $word == --* && ${short[${word%%=*}]} ]]; then
      words+=("${short[${word%%=*}]}")
      [[ $word != *=* ]] || words+=("${word#*=}")
    else
      words+=("$word")
    fi
  done
  set -- "${words[@]}"
fi

# The digests of all files that a command reads.
inputs() {
  local words=()
  while (($#)); do
    case $1 in
      -o | -MF | -MT | -MQ) shift ;;
      -o?* | -M* | -Wp,-M* | -c | -dc) ;;
      *) words+=("$1") ;;
    esac
    shift
  done
  set -o pipefail
  (exec -a "$ENVGEN_COMPILER_NAME" "$ENVGEN_COMPILER" "${words[@]}" -M -MT x) | sed 's/\\$//; s/^x *://' | xargs sha256sum | sha256sum
}

makes_object='' inputs='' source='' lists_headers='' output='' depfile='' previous=''
for word; do
  case $previous in
    -o) output=$word ;;
    -MF) depfile=$word ;;
  esac
  previous=$word
  case $word in
    -c | -dc) makes_object=1 ;;
    -MD | -Wp,-MD,*) lists_headers=all ;;
    -MMD | -Wp,-MMD,*) lists_headers=some ;;
    *.c | *.cc | *.cpp | *.cxx | *.c++ | *.C | *.cu) source=$word ;;
  esac
done
# What build systems try out has random names, and would only fill the cache.
if [[ ! $makes_object || ! $source || "$PWD $*" =~ CMakeScratch|CMakeTmp|CompilerId|meson-private|conftest ]]; then
  exec -a "$ENVGEN_COMPILER_NAME" "$ENVGEN_COMPILER" "$@"
fi
# ccache goes by the compiler's list of headers. This kind lacks the system's, which -isystem can make of the project's own.
if [[ $lists_headers == some ]] && ! inputs=$(inputs "$@" 2>/dev/null); then
  exec -a "$ENVGEN_COMPILER_NAME" "$ENVGEN_COMPILER" "$@"
fi

scratch=/tmp/envgen unlisted=${CCACHE_EXTRAFILES:-}
read -r surroundings <"$scratch/surroundings"
# The other settings of a project or a base image are for another ccache.
unset "${!CCACHE_@}"
export CCACHE_CONFIGPATH=/dev/null CCACHE_DIR=/run/envgen/ccache/kept/entries CCACHE_MAXSIZE=5G
export CCACHE_TEMPDIR=$scratch CCACHE_PREFIX=$scratch/original
# Files count by their bytes. The preprocessor's output would lack columns, and with nvcc all but one architecture.
export CCACHE_DEPEND=1 CCACHE_SLOPPINESS=include_file_ctime,include_file_mtime
case $ENVGEN_COMPILER in
  *nvcc) export CCACHE_COMPILERTYPE=nvcc ;;
  *clang | *clang-[0-9]*) export CCACHE_COMPILERTYPE=clang ;;
  *) export CCACHE_COMPILERTYPE=gcc ;;
esac
# The compiler counts by its bytes only if the project has built it. ccache takes two commands that differ only in their
# output's name for the same, but that name can reach the object. An old one ignores CCACHE_NAMESPACE.
facts="$ENVGEN_COMPILER $ENVGEN_COMPILER_NAME $PWD ${*@Q} ${NVCC_PREPEND_FLAGS:-} ${NVCC_APPEND_FLAGS:-} ${NVCC_CCBIN:-}"
export CCACHE_COMPILERCHECK="string:$surroundings $facts $inputs"
[[ $ENVGEN_COMPILER =~ ^/(usr/(bin|lib)|opt/envgen|usr/local/cuda[^/]*)/ ]] || unlisted+=:$ENVGEN_COMPILER
export CCACHE_EXTRAFILES=$unlisted

root=$scratch/ccache headers=()
[[ -x $root/usr/bin/ccache ]] || root=
[[ $lists_headers ]] || depfile=$scratch/$$.d headers=(-MD -MF "$depfile")
: "${output:=${source##*/}}" "${depfile:=${output%.*}.d}"
echo >>"$scratch/asked"
export ENVGEN_DEPFILE=$depfile ENVGEN_LIBRARY_PATH=${LD_LIBRARY_PATH:-}
LD_LIBRARY_PATH=$root/usr/lib/$HOSTTYPE-linux-gnu:$root/lib/$HOSTTYPE-linux-gnu "$root/usr/bin/ccache" "$ENVGEN_COMPILER" "$@" "${headers[@]}" || exit
# Puts back the space that original.sh has taken out, since make leaves this file in the image.
[[ $ENVGEN_COMPILER != *nvcc || ! -f $depfile ]] || sed -i -E '1s/ ?: / : /' -- "$depfile"
