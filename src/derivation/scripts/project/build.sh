#!/bin/bash
# `compile` builds the project in /src, and `install` installs it. `data` only unpacks, into /data.
# shellcheck source-path=SCRIPTDIR source=environment.sh
. /run/envgen/project/environment.sh

# Gives a file the text on stdin. Were it newer, the build system would configure again.
replace() {
  cat >"$_scratch/text"
  touch --reference="$1" "$_scratch/text"
  cp --preserve=timestamps "$_scratch/text" "$1"
}

# The build folder stays in the image. Build systems have noted the kernel, the host, the time and random names in it.
forget_builder() {
  local file text kernel host
  read -r host kernel < <(uname -nr)
  rm -rf "$BUILD_DIR/scikit-build"
  find /src "$BUILD_DIR" -newer "$_scratch/start" -type f -path '*/meson-logs/*' -delete
  # These are pickles, so what replaces a name is as long.
  while IFS= read -r -d '' file; do
    LC_ALL=C sed -E -e 's/[0-9A-F]{8}(-[0-9A-F]{4}){3}-[0-9A-F]{12}/00000000-0000-0000-0000-000000000000/g' \
      -e 's|(/meson-private/tmp)[a-z0-9_]{8}|\100000000|g' "$file" | replace "$file"
  done < <(find /src "$BUILD_DIR" -newer "$_scratch/start" -regextype egrep -regex '.*/meson-private/(build|coredata)\.dat' -print0)
  find /src "$BUILD_DIR" -newer "$_scratch/start" -type f \( -name config.log -o -name .ninja_log -o -name .ninja_deps \
    -o -name CMakeOutput.log -o -name CMakeError.log -o -name CMakeConfigureLog.yaml \
    -o -name 'CMakeDetermineCompilerABI*.bin' \) -delete
  find /src "$BUILD_DIR" -depth -path '*/CMakeFiles/*/CompilerId*' -delete
  while IFS= read -r -d '' file; do
    text=$(<"$file")
    text=${text//"$kernel"/0} text=${text//"SITE:STRING=$host"/SITE:STRING=envgen}
    printf '%s\n' "${text//"Site: $host"/Site: envgen}" | replace "$file"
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
    stamp "$_scratch/start"
    (
      # shellcheck source=/dev/null
      [[ ! -d /run/envgen/ccache ]] || . /run/envgen/ccache/scripts/activate.sh
      compile
    )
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
