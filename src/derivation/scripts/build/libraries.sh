#!/bin/bash
# libraries.sh PREFIX [PREFIX | DEB | conda:NAME]...
# Fails if a file in the first prefix loads a library that will be missing where only these prefixes, these .deb and
# conda packages and the base are installed. Changes nothing.
set -euo pipefail
unset LD_LIBRARY_PATH
# shellcheck source=/dev/null
. /run/envgen/scripts/driver.sh
# shellcheck source-path=SCRIPTDIR source=../shared/dpkg.sh
. /run/envgen/scripts/dpkg.sh

declare -A present verdicts
mapfile -t base </var/lib/envgen/base-debs
for item in "$@" "${base[@]}"; do present[$item]=1; done

# judge PATH [SONAME]: prints why the library at this path will be missing, if it will.
judge() {
  local path owner
  path=$(realpath --canonicalize-missing "$1")
  owner=$(cut -d / -f 1-4 <<<"$path")
  if [[ $owner == /opt/envgen/compiler ]]; then
    :
  elif [[ -d $owner/share/envgen/files ]]; then
    owner=$(grep -rlxF "${path#"$owner"/}" "$owner/share/envgen/files" | sed 's|.*/||; q')
    # A build tool may have brought it, beside the system's own.
    path=$(ldconfig -p | awk -v name="${2:-}" '$1 == name { print $NF; exit }')
    [[ -v present[conda:$owner] || -n $path && -z $(judge "$path") ]] || echo "which is only there while building: add $owner to [conda] run"
  elif [[ $path == /opt/envgen/* ]]; then
    [[ -v present[$owner] ]] || echo "which only the build dependency ${owner#*-} has: make that a run dependency"
  else
    owner=$(owner "$path")
    [[ -v present[${owner:-?}] ]] || echo "which is only there while building: add ${owner:-its package} to [apt] run"
  fi
}

status=0
while IFS= read -r -d '' file; do
  # ldd declines scripts, static programs and files for other architectures.
  while read -r soname arrow path _; do
    if [[ $arrow != '=>' ]] || is_driver_library "$soname"; then continue; fi
    [[ $path != not ]] || verdicts[$path]="which is not found: add what has it to [dependencies] or [apt] run"
    [[ -v verdicts[$path] ]] || verdicts[$path]=$(judge "$path" "$soname")
    [[ -n ${verdicts[$path]} ]] || continue
    echo "error: $file needs $soname, ${verdicts[$path]}" >&2
    status=1
  done < <(ldd "$file" 2>/dev/null)
done < <(find "$1" -type f \( -perm /111 -o -name '*.so' -o -name '*.so.*' \) -print0)

while IFS= read -r -d '' link; do
  verdict=$(judge "$link")
  [[ -n $verdict ]] || continue
  echo "error: $link links to $(readlink "$link"), $verdict" >&2
  status=1
done < <(find "$1" -type l -lname '/opt/envgen/*' -print0)
exit "$status"
