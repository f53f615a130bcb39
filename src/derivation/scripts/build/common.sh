# shellcheck shell=bash
# What building a package and building the project share. The names that start with _ are kept from users' variables.
set -euo pipefail
umask 022
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-315532800}

_scripts=/run/envgen/scripts _steps=/run/envgen/steps _scratch=/tmp/envgen
_sources=() _patches=() _files=() _args=() _prefixes=() _views=() _dir=. _build_stubs=''
# shellcheck source=/dev/null
. "$_steps/inputs.sh"
# shellcheck source=/dev/null
. "$_scripts/driver.sh"
# shellcheck source-path=SCRIPTDIR source=stamp.sh
. "$_scripts/stamp.sh"
# shellcheck source-path=SCRIPTDIR source=sources.sh
. "$_scripts/sources.sh"
# shellcheck source-path=SCRIPTDIR source=autotools.sh
. "$_scripts/autotools.sh"

# A secret, unlike an ARG, is in no cache key.
JOBS=$(cat /run/secrets/jobs 2>/dev/null || nproc)
# A job count bounds the whole machine, so builds that were given one take turns.
if [[ -f /run/secrets/jobs && -d /run/envgen/turn ]]; then
  exec {_turn}>/run/envgen/turn/lock
  flock "$_turn"
fi
export JOBS PKG_FILES=$_scratch/files
mkdir -p "$PKG_FILES"

# Lets this shell link and load the NVIDIA driver's libraries, which no image build has.
use_driver_stubs() {
  local stub
  mkdir -p "$_scratch/stubs"
  while read -r stub; do
    ln -sf "$stub" "$_scratch/stubs/${stub##*/}"
    ln -sf "$stub" "$_scratch/stubs/${stub##*/}.1"
  done < <(driver_stubs "${_prefixes[@]}")
  export LD_LIBRARY_PATH=$_scratch/stubs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  export LIBRARY_PATH=$_scratch/stubs${LIBRARY_PATH:+:$LIBRARY_PATH}
}

run() { [[ ! -f $1 ]] || bash -euo pipefail "$@"; }

# A command that runs once the sources are as the build will find them.
_once_prepared=()

compile() (
  [[ -z $_build_stubs ]] || use_driver_stubs
  _top=$PWD
  cd -- "$_dir"
  if [[ -f $_steps/prepare.sh ]]; then
    watching "$_top" run "$_steps/prepare.sh"
    regenerate_configure
  fi
  "${_once_prepared[@]}"
  run "$_steps/script.sh" "${_args[@]}"
  run "$_steps/finish.sh"
)
