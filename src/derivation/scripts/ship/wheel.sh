# shellcheck shell=bash
# Makes the wheels under $PREFIX work on other machines.
#
# auditwheel bundles what they link, and gives them the tag that they have earned. envgen adds what auditwheel cannot
# know: what `keep` names, and the licences.
# shellcheck source-path=SCRIPTDIR source=relocate.sh
. /run/envgen/scripts/relocate.sh

list_wheels() { mapfile -d '' wheels < <(find "$PREFIX" -type f -name '*.whl' -print0 | sort -z); }

# A line of a wheel's RECORD.
record() {
  local hash
  hash=$(sha256sum <"$1" | cut -d ' ' -f 1 | tr a-f A-F | basenc --base16 --decode | basenc --base64url | tr -d =)
  printf '"%s",sha256=%s,%s\n' "${1//\"/\"\"}" "$hash" "$(stat --dereference --format %s "$1")"
}

# pack WHEEL: of the current folder.
pack() {
  local list lines file
  for list in *.dist-info/RECORD; do
    rm "$list"
    lines=$(find . -xtype f -printf '%P\n' | sort | while IFS= read -r file; do record "$file"; done)
    printf '%s\n%s,,\n' "$lines" "$list" >"$list"
  done
  find . -exec touch --date=@315532800 {} +
  rm "$1"
  find . -xtype f -printf '%P\n' | sort | zip -q -X -@ "$1"
}

# graft WHEEL: replaces it by auditwheel's, which takes the libraries in $grafts.
graft() {
  local left=("${_driver_libraries[@]}") repaired=$grafts/repaired file
  for file in /bundle/system/*; do
    # auditwheel would not check the symbols that are taken from a library which it is told to leave out.
    [[ $file == */libstdc++.so.* ]] || left+=("${file##*/}")
  done
  [[ ! -f /bundle/other-wheels ]] || mapfile -t -O "${#left[@]}" left < <(cut -d ' ' -f 1 /bundle/other-wheels)
  env -u PYTHONPATH LD_LIBRARY_PATH="$grafts" SOURCE_DATE_EPOCH=315532800 PYTHONHASHSEED=0 PYTHONDONTWRITEBYTECODE=1 \
    auditwheel repair --plat "${_policy:-auto}${_policy:+_$HOSTTYPE}" "${left[@]/#/--exclude=}" --wheel-dir "$repaired" "$1" ||
    fail "auditwheel cannot make ${1##*/} a ${_policy:-manylinux} wheel"
  rm "$1"
  mv "$repaired"/*.whl "${1%/*}"
}

repair() (
  name=${1##*/}
  folder=/bundle/wheels/$name libraries=$folder/${name%%-*}.libs
  mkdir -p "$folder"
  unzip -q "$1" -d "$folder"
  cd "$folder" || exit
  metadata=("$folder"/*.dist-info)
  if [[ -z $(binaries "$folder" | tr -d '\0') ]]; then
    :
  elif command -v auditwheel >/dev/null; then
    grafts=$(mktemp --directory)
  else
    warn "$name is not a manylinux wheel, so PyPI refuses it: add auditwheel and patchelf to [conda] dev"
  fi
  # Every manylinux machine has a libstdc++, and auditwheel checks that it is new enough.
  [[ -z $grafts ]] || _bundle+=('libstdc++.so.*')
  relocate "$folder" "$libraries" "$libraries" "${metadata[0]:-$folder}/licenses"
  pack "$1"
  [[ -z $grafts ]] || graft "$1"
  rm -rf "$folder" "$grafts"
)

# Repairs those that have not been. Sets $wheels to all of them.
repair_wheels() {
  local wheel
  list_wheels
  touch /bundle/repaired
  for wheel in "${wheels[@]}"; do grep -qxF "$(sha256sum <"$wheel")" /bundle/repaired || repair "$wheel"; done
  list_wheels
  for wheel in "${wheels[@]}"; do sha256sum <"$wheel"; done >/bundle/repaired
}

# unpack_as_installed WHEEL FOLDER
unpack_as_installed() {
  local part
  unzip -q -o "$1" -d "$2"
  for part in "$2"/*.data/{plat,pure}lib; do
    [[ -d $part ]] || continue
    cp --archive "$part/." "$2"
    rm -r "$part"
  done
}

# What auditwheel has left to the machine, as manylinux allows.
note_system_libraries() {
  local file name path
  while IFS= read -r -d '' file; do linked "$file"; done < <(binaries "$1") | sort -u | while read -r name path; do
    if [[ $path == /* && $path != "$1"/* ]] && ! is_of_other_wheel "$name" && ! is_of_base "$path"; then
      ln -sf "$path" "/bundle/system/${name##*/}"
    fi
  done
}

# Prints the projects that have the libraries in /bundle/other-wheels.
list_linked_wheels() {
  local path
  [[ -f /bundle/other-wheels ]] || return 0
  while read -r _ path; do
    path=$(realpath "$path")
    grep -lF "${path#*/site-packages/}," "$_venv"/lib/python3*/site-packages/*.dist-info/RECORD || true
  done </bundle/other-wheels | sed -E 's|.*/([^-/]+)-[^/]*/RECORD$|\1|' | sort -u
}
