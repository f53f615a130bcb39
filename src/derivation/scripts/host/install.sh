# shellcheck shell=bash
# What the install script does to a machine. The script has put its files under $work.
: "${work:?}"
export DEBIAN_FRONTEND=noninteractive
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
declare -A installed pinned
downgrade=

refuse() {
  echo "error: $1" >&2
  shift
  printf '  %s\n' "$@" >&2
  exit 1
}

read_installed() {
  local status name version
  while read -r status name version; do
    [[ $status != installed ]] || installed[$name]=$version
  done < <(dpkg-query --show --showformat '${db:Status-Status} ${Package} ${Version}\n')
}

is_newer() { [[ -v installed[$1] ]] && dpkg --compare-versions "${installed[$1]}" gt "$2"; }

# check_machine SUITE ARCH [--downgrade]: changes nothing unless all is well.
check_machine() {
  local found name version newer=()
  # shellcheck source=/dev/null
  found="$(if . /etc/os-release 2>/dev/null; then echo "${ID:-} ${VERSION_CODENAME:-}"; else uname; fi) $(dpkg --print-architecture 2>/dev/null || uname -m)"
  [[ $found == "${distro:=debian} $1 $2" ]] ||
    refuse "this script is for $distro $1 $2, and this machine is $found" "Render it from an image with this machine's [base] and platform."
  [[ ${*:3} =~ ^(--downgrade)?$ ]] || refuse "unknown arguments: ${*:3}" "The only one is --downgrade."
  downgrade=${3:-}
  ((EUID == 0)) || refuse "this script installs packages" "Run it as root."

  read_installed
  while read -r _ name version; do pinned[$name=$version]=1; done < <(cat "$work"/debs-*/pins)
  while read -r _ name version; do
    if is_newer "$name" "$version" && [[ -z ${pinned[$name=${installed[$name]}]:-} ]]; then
      newer+=("$name ${installed[$name]} is installed, and $version is pinned")
    fi
  done < <(sort -u "$work"/debs-*/pins)
  [[ -n $downgrade ]] || ((${#newer[@]} == 0)) ||
    refuse "this machine is newer than the lock" "${newer[@]}" "Render it again after 'envgen update --debs', or pass --downgrade."

  mkdir -p /var/lib/envgen/built /run/envgen
  # The build scripts have fixed paths.
  exec {turn}>/run/envgen/lock
  flock "$turn"
  cut -d ' ' -f 2 "$work/debs-0/pins" >/var/lib/envgen/base-debs
  command -v wget >/dev/null || install -D "$work/host/wget.sh" "$work/bin/wget"
}

# Fills FOLDER/downloads. A file in envgen's cache is taken from there, and checked like any other.
fetch() {
  local digest cache=${ENVGEN_CACHE_DIR:-/nonexistent}/files
  mkdir -p "$1/downloads"
  while read -r digest _; do
    [[ ! -f $cache/$digest ]] || cp "$cache/$digest" "$1/downloads"
  done <"$1/list"
  PATH=$PATH:$work/bin sh "$work/fetch/fetch.sh" "$1" </dev/null
}

install_debs() {
  local folder=$work/debs-$1 digest name version wave=() options=(--auto-deconfigure --force-confold)
  # The base has no order of its own: its packages take each other for granted.
  (($1)) || options+=(--force-depends)
  read_installed
  while read -r digest name version; do
    # Another stage may pin a later version of it.
    if [[ ${installed[$name]:-} == "$version" ]] || { is_newer "$name" "$version" && [[ -n ${pinned[$name=${installed[$name]}]:-} ]]; }; then
      sed -i "/^$digest/d" "$folder/list"
    fi
  done <"$folder/pins"
  fetch "$folder"
  while read -r digest; do
    if [[ -n $digest ]]; then
      wave+=("$folder/downloads/$digest")
    elif ((${#wave[@]})); then
      dpkg --install "${options[@]}" "${wave[@]}" </dev/null
      wave=()
    fi
  done < <(cat "$folder/downloads/order" && echo)
  rm -rf "$folder/downloads"
}

# run_stage FOLDER SCRIPTS SCRIPT ARGUMENT...: runs one of the scripts as a stage would, on that folder's steps and downloads.
run_stage() {
  local folder=$work/$1 offline=()
  fetch "$folder"
  ln -sfn "$work/$2" /run/envgen/scripts
  ln -sfn "$folder/steps" /run/envgen/steps
  ln -sfn "$folder/downloads" /run/envgen/downloads
  if unshare --net true 2>/dev/null; then offline=(unshare --net); fi
  "${offline[@]}" env --ignore-environment PATH="$PATH" HOME=/root bash "${@:3}" </dev/null
  rm -rf "$folder/downloads" /run/envgen/{scripts,steps,downloads}
  # A second script of the stage needs none of them.
  echo >"$folder/list"
}

# install_wheels FOLDER SCRIPT HOME ARGUMENT...: replaces the virtual environment.
install_wheels() {
  local stamp=/var/lib/envgen/built/python
  [[ -f $stamp || -z $(ls -A "$3" 2>/dev/null) ]] || refuse "$3 is there, and this script did not make it" "Move it away."
  touch "$stamp"
  run_stage "$1" python "${@:2}"
}

# build_package NAME PREFIX
build_package() {
  local stamp=/var/lib/envgen/built/${2##*/}
  if [[ -f $stamp && -d $2 ]]; then
    echo "envgen: $1 is already there"
    return
  fi
  rm -rf "$stamp" "$2" /tmp/envgen
  mkdir -m 755 /tmp/envgen
  run_stage "pkg-$1" build /run/envgen/scripts/package.sh "$2"
  touch "$stamp"
}

# finish FILE [VIEW PREFIX]...
finish() {
  bash "$work/build/toolchain.sh"
  bash "$work/build/views.sh" "${@:2}"
  install -D -m 644 "$work/env.sh" "$1"
  # shellcheck disable=SC2016 # That bash expands it.
  [[ ! -d $work/dev ]] || run_stage dev system -c '. "$0" && bash /run/envgen/scripts/system.sh' "$1"
  echo "envgen: done. To use the environment, run: . $1"
}
