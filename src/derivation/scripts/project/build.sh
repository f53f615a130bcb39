#!/bin/bash
# `compile` builds the project in /src, and `install` installs it. `data` only unpacks, into /data.
export PREFIX=/opt/project BUILD_DIR=/build ENVGEN_INSTALL=
# shellcheck source-path=SCRIPTDIR source=../build/common.sh
. /run/envgen/scripts/common.sh

# The build folder stays in the image. CMake and configure have noted the kernel, the host and temporary names in it.
forget_builder() {
  local file text kernel host
  read -r host kernel < <(uname -nr)
  find /src "$BUILD_DIR" -newer "$_scratch/start" -type f \( -name config.log -o -name .ninja_log -o -name .ninja_deps \
    -o -name CMakeOutput.log -o -name CMakeError.log -o -name CMakeConfigureLog.yaml \
    -o -name 'CMakeDetermineCompilerABI*.bin' \) -delete
  find /src "$BUILD_DIR" -depth -path '*/CMakeFiles/*/CompilerId*' -delete
  while IFS= read -r -d '' file; do
    text=$(<"$file")
    text=${text//"$kernel"/0} text=${text//"SITE:STRING=$host"/SITE:STRING=envgen}
    printf '%s\n' "${text//"Site: $host"/Site: envgen}" >"$_scratch/text"
    # A newer file would make the next `make` configure again.
    touch --reference="$file" "$_scratch/text"
    cp --preserve=timestamps "$_scratch/text" "$file"
  done < <(find /src "$BUILD_DIR" -newer "$_scratch/start" -type f \( -name CMakeSystem.cmake -o -name 'CPack*Config.cmake' \
    -o -name CMakeCache.txt -o -name DartConfiguration.tcl \) -print0)
}

echo "envgen: project $1"
case $1 in
  data)
    mkdir /data
    cd /data
    lay_out
    ;;
  compile)
    mkdir -p /src "$BUILD_DIR" "$PREFIX"
    cd /src
    lay_out
    touch "$_scratch/start"
    compile
    forget_builder
    ;;
  install)
    cd /src
    compile
    _folders=("$PREFIX"/{lib,lib64,lib/"$HOSTTYPE-linux-gnu"})
    printf '%s\n' "${_folders[@]}" >/etc/ld.so.conf.d/envgen.conf
    # The project's libraries get links under their sonames. The packages stay as they were built.
    ldconfig -n "${_folders[@]}" 2>/dev/null
    ldconfig -X
    rm -f /var/cache/ldconfig/aux-cache
    ;;
esac
rm -rf "$_scratch"
