# shellcheck shell=bash
# What building a package and building the project share. The names that start with _ are kept from users' variables.
set -euo pipefail
umask 022
export LC_ALL=C.UTF-8 TZ=UTC SOURCE_DATE_EPOCH=315532800

_scripts=/run/envgen/scripts _steps=/run/envgen/steps _scratch=/tmp/envgen
_sources=() _patches=() _files=() _args=() _prefixes=() _dir=. _build_stubs=''
# shellcheck source=/dev/null
. "$_steps/inputs.sh"
# shellcheck source=/dev/null
. "$_scripts/driver.sh"

# A secret, unlike an ARG, is in no cache key.
JOBS=$(cat /run/secrets/jobs 2>/dev/null || nproc)
# A job count bounds the whole machine, so builds that were given one take turns.
if [[ -f /run/secrets/jobs && -d /run/envgen/turn ]]; then
  exec {_turn}>/run/envgen/turn/lock
  flock "$_turn"
fi
export JOBS PKG_FILES=$_scratch/files
mkdir -p "$PKG_FILES"

extract() {
  case $1 in
    tar*) tar --extract --no-same-owner --no-same-permissions --file "$2" ;;
    zip)
      unzip -q "$2"
      rm -rf __MACOSX
      ;;
    conda) unzip -p "$2" 'pkg-*.tar.zst' | tar --extract --no-same-owner --zstd ;;
    deb) dpkg-deb --extract "$2" . ;;
  esac
}

# unpack FORMAT DIGEST DEST
unpack() {
  local download=/run/envgen/downloads/$2 top=$_scratch/unpack entries
  if [[ $1 == file ]]; then
    install -D -m 644 -- "$download" "$3"
    return
  fi
  mkdir -p -- "$top" "$3"
  (cd "$top" && extract "$1" "$download")
  mapfile -d '' entries < <(find "$top" -mindepth 1 -maxdepth 1 -print0)
  # A .deb or .conda file is laid out like a prefix: its one top folder is content, not wrapping.
  if [[ $1 != deb && $1 != conda && ${#entries[@]} == 1 && -d ${entries[0]} && ! -L ${entries[0]} ]]; then
    top=${entries[0]}
  fi
  cp --archive --link --remove-destination -- "$top/." "$3"
  rm -rf "$_scratch/unpack"
}

# Lays out sources, patches and extra files, in the current folder.
lay_out() {
  local i patch
  for ((i = 0; i < ${#_sources[@]}; i += 3)); do unpack "${_sources[@]:i:3}"; done
  for patch in "${_patches[@]}"; do
    echo "envgen: applying $patch"
    patch --batch --forward --binary --no-backup-if-mismatch --strip 1 --input "$_steps/$patch"
  done
  for ((i = 0; i < ${#_files[@]}; i += 2)); do install -D -m 755 -- "$_steps/${_files[i]}" "$PKG_FILES/${_files[i + 1]}"; done
}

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

compile() (
  [[ -z $_build_stubs ]] || use_driver_stubs
  cd -- "$_dir"
  run "$_steps/prepare.sh"
  run "$_steps/script.sh" "${_args[@]}"
  run "$_steps/finish.sh"
)
