#!/bin/bash
# compile-commands [FOLDER]: configures a copy of the project, and writes the commands that clangd needs for the folder's files.
project=$(realpath "${1:-$(cat /build/clangd/project 2>/dev/null || pwd)}")
export PREFIX=/opt/project BUILD_DIR=/build ENVGEN_INSTALL='' CMAKE_EXPORT_COMPILE_COMMANDS=ON
# shellcheck source-path=SCRIPTDIR source=../build/common.sh
. /var/lib/envgen/run/0/scripts/common.sh

# The steps end where they would start to compile.
cmake() { if [[ $1 == --build ]]; then exit; else (unset -f cmake meson make ninja pip && command cmake "$@"); fi; }
meson() { if [[ $1 == compile ]]; then exit; else (unset -f cmake meson make ninja pip && command meson "$@"); fi; }
make() { exit; }
ninja() { exit; }
pip() { exit; }

find /src /build -mindepth 1 -delete
mkdir /build/clangd
echo "$project" >/build/clangd/project
tar --create --exclude-vcs --exclude-tag-all=CMakeCache.txt --directory="$project" . | tar --extract --strip-components=1 --directory=/src
cd /src
lay_out
export -f cmake meson make ninja pip
compile

found=$(find /build /src -name compile_commands.json -newer /build/clangd/project -print -quit)
if [[ ! $found ]]; then
  echo "envgen: warning: the build system writes no compile_commands.json: CMake and Meson do" >&2
  exit
fi
perl /var/lib/envgen/run/for-clangd.pl "$project" <"$found" >/build/clangd/compile_commands.json
echo "envgen: wrote /compile_commands.json"
