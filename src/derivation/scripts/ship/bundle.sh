#!/bin/bash
# Makes the installed project, and each wheel in it, load from any folder. Leaves in /bundle the artifacts, the wheels
# unpacked, and the libraries that the machine which loads them must have.
# shellcheck source-path=SCRIPTDIR source=common.sh
. /run/envgen/scripts/common.sh
echo "envgen: project artifacts"
warn_if_empty
PATH=$PATH:/run/envgen/tools
mkdir -p /bundle/{system,wheels}

# matches NAME PATTERN...
matches() {
  local pattern
  # shellcheck disable=SC2053 # It is a pattern.
  for pattern in "${@:2}"; do [[ $1 != $pattern ]] || return 0; done
  return 1
}

# relocate ROOT LIBRARIES: copies into LIBRARIES what ROOT loads from outside, and makes every run path relative.
relocate() {
  local root=$1 libraries=$2 file files name path needs folders
  local -A homes copies
  mapfile -d '' files < <(binaries "$root")
  for file in "${files[@]}"; do
    while read -r name path; do
      [[ ! -v homes[$name] ]] || continue
      homes[$name]=
      if [[ $path == 'not found' ]]; then
        fail "$file needs $name, which is not found; 'envgen audit' says what has it"
      elif [[ $(realpath "$path") == "$root"/* ]]; then
        homes[$name]=$(realpath "${path%/*}")
      elif [[ $path != /opt/* ]] && grep -qxF "$(owner "$path")" /var/lib/envgen/base-debs; then
        :
      elif matches "$name" "${_system[@]}"; then
        cp --dereference "$path" "/bundle/system/$name"
      elif matches "$name" "${_bundle[@]}"; then
        homes[$name]=$libraries copies[$name]=$path
      else
        fail "$file needs $name: add it to 'bundle' or 'system' under [project.artifacts], or link it statically"
      fi
    done < <(loads "$file")
  done
  for name in "${!copies[@]}"; do
    install -D -m 755 "${copies[$name]}" "$libraries/$name"
    files+=("$libraries/$name")
  done

  for file in "${files[@]}"; do
    mapfile -t needs < <(patchelf --print-needed "$file" 2>/dev/null)
    folders=$(for name in "${needs[@]}"; do
      [[ -z ${homes[$name]:-} ]] || echo "\$ORIGIN/$(realpath --relative-to "${file%/*}" "${homes[$name]}")"
    done | sed 's|/\.$||' | sort -u | paste -sd :)
    # Only a file that needs it is rewritten: patchelf can damage a vendor's library.
    if [[ $(patchelf --print-rpath "$file" 2>/dev/null) != "$folders" ]]; then
      patchelf --set-rpath "${folders:-\$ORIGIN}" "$file"
    fi
  done
}

# A line of a wheel's RECORD.
record() {
  local hash
  hash=$(sha256sum <"$1" | cut -d ' ' -f 1 | tr a-f A-F | basenc --base16 --decode | basenc --base64url | tr -d =)
  printf '"%s",sha256=%s,%s\n' "${1//\"/\"\"}" "$hash" "$(stat --format %s "$1")"
}

repack() (
  name=${1##*/}
  root=/bundle/wheels/$name
  unzip -q "$1" -d "$root"
  relocate "$root" "$root/${name%%-*}.libs"
  cd "$root"
  for list in *.dist-info/RECORD; do
    rm "$list"
    lines=$(find . -type f -printf '%P\n' | sort | while IFS= read -r file; do record "$file"; done)
    printf '%s\n%s,,\n' "$lines" "$list" >"$list"
  done
  find . -exec touch --date=@315532800 {} +
  rm "$1"
  find . -type f -printf '%P\n' | sort | zip -q -X -@ "$1"
)

for wheel in "$PREFIX"/**/*.whl; do repack "$wheel"; done
relocate "$PREFIX" "$PREFIX/lib"
while read -r stub; do cp --dereference "$stub" "/bundle/system/${stub##*/}.1"; done < <(driver_stubs "${_prefixes[@]}")

cp --archive "$PREFIX" /bundle/artifacts
cd /bundle/artifacts
{
  cat "$_steps/report.txt"
  dpkg-query --show --showformat 'deb: ${Package} ${Version}\n' libc6 libstdc++6 gcc cmake
} >BUILD-INFO.txt
sums=$(find . -type f -printf '%P\0' | sort -z | xargs -0 sha256sum --)
echo "$sums" >SHA256SUMS
