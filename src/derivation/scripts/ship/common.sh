# shellcheck shell=bash
# What the scripts that make `runtime` and `artifacts` share.
set -euo pipefail
shopt -s globstar nullglob
umask 022
export LC_ALL=C TZ=UTC PREFIX=/opt/project

_scripts=/run/envgen/scripts _steps=/run/envgen/steps _prefixes=() _run_debs=() _keep=() _withheld=() _bundle=() _system=()
_compiler=() _run_conda=() _venv='' _policy='' _with_python='' _modules=()
# shellcheck source=/dev/null
. "$_steps/inputs.sh"
# shellcheck source=/dev/null
. "$_scripts/driver.sh"
# shellcheck source-path=SCRIPTDIR source=../shared/dpkg.sh
. "$_scripts/dpkg.sh"

fail() {
  echo "error: $*" >&2
  exit 1
}

warn() { echo "envgen: warning: $*"; }

warn_if_empty() {
  [[ -n $(find "$PREFIX" ! -type d -print -quit) ]] || warn "the project installs nothing under \$PREFIX, so there is nothing of it to ship"
}

# Whether the loader would accept a file.
is_binary() {
  local magic
  IFS= read -r -d '' -n 4 magic <"$1" || true
  [[ $magic == $'\177ELF' ]] && ldd "$1" &>/dev/null
}

# Prints those under a folder, each followed by a NUL.
binaries() {
  local file
  while IFS= read -r -d '' file; do
    if is_binary "$file"; then printf '%s\0' "$file"; fi
  done < <(find "$1" -type f -print0 | sort -z)
}

# Prints the name and the path of each library that a file links. One without a soname may be named by its path.
linked() {
  ldd "$1" 2>/dev/null | sed -nE 's/ \(0x\w+\)$//; /\/ld-linux[^/]*$/d; s/^\s+(\/\S+)$/\1 \1/p; s/^\s+(\S+) => /\1 /p'
}

# wheel_libraries BINARY...: prints the name and the path of each library that they get from a pinned wheel.
wheel_libraries() {
  local file name path
  [[ -n $_venv ]] || return 0
  for file; do linked "$file"; done | sort -u | while read -r name path; do
    # Nothing leads to such a library until its own package has been imported.
    [[ $path != 'not found' ]] || path=$(find "$_venv" -name "$name" | sort | head -n 1)
    [[ $path != "$_venv"/* ]] || { echo "$name $path" && linked "$path"; }
  done | { grep -F " $_venv/" || true; } | sort -u
}

is_of_other_wheel() { [[ -f /bundle/other-wheels && $'\n'$(</bundle/other-wheels) == *$'\n'"$1 "* ]]; }

# kept_files PREFIX PATTERN: sets $kept to the files that a pattern of `keep` names. It may be relative to the prefix.
kept_files() {
  local IFS='' pattern=$2 path
  [[ $pattern == /* ]] || pattern=$1/$pattern
  kept=()
  for path in $pattern; do
    [[ -e $path ]] || fail "there is no $path: correct 'keep' under [runtime]"
    mapfile -d '' -O "${#kept[@]}" kept < <(find -L "$path" -type f -print0 | sort -z)
  done
  # The package's build has put a link beside the library that loads another package's.
  for path in "${kept[@]}"; do
    if [[ $path != "$1"/* && $1/lib/${path##*/} -ef $path ]]; then kept+=("$1/lib/${path##*/}"); fi
  done
}

# Copies the licence texts of all packages into a folder, since any of them may be linked in.
copy_licenses() {
  local prefix texts=()
  for prefix in "${_prefixes[@]}"; do texts+=("$prefix"/share/licenses/*/); done
  # Of the compiler, only its libraries are.
  for prefix in "${_compiler[@]}"; do texts+=("$prefix"/share/licenses/{gcc-libs,libstdc++,llvm-openmp}*/); done
  for prefix in "${texts[@]}"; do
    mkdir -p "$1"
    cp --recursive --dereference "$prefix" "$1"
  done
}
