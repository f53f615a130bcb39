#!/bin/bash
# Builds one package into the prefix given as the argument, and checks it.
export PREFIX=$1 BUILD_DIR=/tmp/envgen/build ENVGEN_INSTALL=1
_check_stubs='' _run_prefixes=() _run_debs=() _run_conda=()
# shellcheck source-path=SCRIPTDIR source=common.sh
. /run/envgen/scripts/common.sh
# shellcheck source-path=SCRIPTDIR source=prefix.sh
. "$_scripts/prefix.sh"

echo "envgen: building $PKG_NAME $PKG_VERSION"
mkdir -p "$PREFIX" "$BUILD_DIR" "$_scratch/source" "$_scratch/check"
bash "$_scripts/toolchain.sh"
bash "$_scripts/views.sh" "${_views[@]}"
cd "$_scratch/source"
lay_out
save_licenses
(cd "$PKG_FILES" && save_licenses)
stamp "$_scratch/start"
compile
link_other_folders
link_loaded
install_licenses
# The check sees the package in its own view too.
bash "$_scripts/views.sh" "${_views[@]}"

_strays=$(find /usr/local -type f -cnewer "$_scratch/start" -not -name '*.pyc')
if [[ -n $_strays ]]; then
  head -n 10 <<<"$_strays" >&2
  echo "error: these files would reach no image: install them under \$PREFIX" >&2
  exit 1
fi

# Without sources and build folder, a check can only pass by using what was installed.
cd "$_scratch/check"
rm -rf "$_scratch/source" "$BUILD_DIR"
bash "$_scripts/libraries.sh" "$PREFIX" "${_run_prefixes[@]}" "${_run_debs[@]}" "${_run_conda[@]}"
(
  [[ -z $_check_stubs ]] || use_driver_stubs
  run "$_steps/check.sh"
)
cd /
rm -rf "$_scratch"
