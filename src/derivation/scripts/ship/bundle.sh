#!/bin/bash
# Makes the installed project, and each wheel in it, work from any folder. Leaves in /bundle the artifacts, the wheels
# unpacked, and the libraries that the machine which loads them must have.
# shellcheck source-path=SCRIPTDIR
shopt -s extglob
# shellcheck source=common.sh
. /run/envgen/scripts/common.sh
# shellcheck source=gather.sh
. "$_scripts/gather.sh"
# shellcheck source=run-paths.sh
. "$_scripts/run-paths.sh"
# shellcheck source=text.sh
. "$_scripts/text.sh"
echo "envgen: project artifacts"
warn_if_empty
PATH=$PATH:/run/envgen/tools
mkdir -p /bundle/{system,wheels}
while read -r deb; do is_essential[$deb]=1; done < <(essential_debs)

# Copies the licence texts of the .deb packages that files were taken from, with the common texts that those point to.
copy_deb_licenses() {
  local deb text
  for deb in "${!debs[@]}"; do
    [[ -f /usr/share/doc/$deb/copyright ]] || continue
    install -D -m 644 "/usr/share/doc/$deb/copyright" "$1/$deb/copyright"
    while read -r text; do
      [[ ! -f $text ]] || install -m 644 "$text" "$1/$deb"
    done < <(grep -oE '/usr/share/common-licenses/[[:alnum:]+.-]*[[:alnum:]]' "$1/$deb/copyright" | sort -u)
  done
}

# A path that is compiled in, or is in a file of a kind that envgen does not know, cannot be changed.
warn_of_paths() {
  local file
  while IFS= read -r -d '' file; do
    warn "${file#"$root"/} names a path of the image, $(grep -aoE -m 1 '/opt/(project|envgen)[[:alnum:]_+./~-]*' "$file" | head -n 1)"
  done < <({
    grep -rlIZE '/opt/(project|envgen)\b' "$root" || true
    ((${#own[@]} == 0)) || grep -lZE '/opt/project\b' "${own[@]}"
  } | head -z -n 10)
}

# relocate ROOT LIBRARIES DATA LICENSES
relocate() {
  local root=$1 libraries=$2 data=$3 own file
  local -A homes=() origins=() loaders=() used=() debs=() headers=()
  mapfile -d '' own < <(binaries "$root")
  for file in "${own[@]}"; do
    supply_linked "$file"
    loaders[$file]=1
  done
  supply_links
  if [[ $root == "$PREFIX" ]] || ((${#own[@]})); then
    used[$PREFIX]=bundled
    supply_kept
    copy_licenses "$4"
  fi
  rewrite_texts
  copy_deb_licenses "$4"
  while IFS= read -r -d '' file; do set_run_path "$file"; done < <(binaries "$root")
  warn_of_paths
}

# A line of a wheel's RECORD.
record() {
  local hash
  hash=$(sha256sum <"$1" | cut -d ' ' -f 1 | tr a-f A-F | basenc --base16 --decode | basenc --base64url | tr -d =)
  printf '"%s",sha256=%s,%s\n' "${1//\"/\"\"}" "$hash" "$(stat --dereference --format %s "$1")"
}

repack() (
  name=${1##*/}
  folder=/bundle/wheels/$name
  rm -rf "$folder"
  unzip -q "$1" -d "$folder"
  cd "$folder"
  metadata=("$folder"/*.dist-info)
  relocate "$folder" "$folder/${name%%-*}.libs" "$folder/${name%%-*}.libs" "${metadata[0]:-$folder}/licenses"
  for list in *.dist-info/RECORD; do
    rm "$list"
    lines=$(find . -xtype f -printf '%P\n' | sort | while IFS= read -r file; do record "$file"; done)
    printf '%s\n%s,,\n' "$lines" "$list" >"$list"
  done
  find . -exec touch --date=@315532800 {} +
  rm "$1"
  find . -xtype f -printf '%P\n' | sort | zip -q -X -@ "$1"
  # The smoke test must find it as pip would lay it out.
  for part in *.data/{plat,pure}lib; do
    cp --archive "$part/." .
    rm -r "$part"
  done
)

mapfile -d '' wheels < <(find "$PREFIX" -type f -name '*.whl' -print0 | sort -z)
for wheel in "${wheels[@]}"; do repack "$wheel"; done
relocate "$PREFIX" "$PREFIX/lib" "$PREFIX" "$PREFIX/share/licenses"
while read -r stub; do cp --dereference "$stub" "/bundle/system/${stub##*/}.1"; done < <(driver_stubs "${_prefixes[@]}")

cp --archive "$PREFIX" /bundle/artifacts
cd /bundle/artifacts
{
  sed -E 's|/opt/envgen/[0-9a-f]+-([[:alnum:]_+.~-]+)|<\1>|g; s|/opt/project|<prefix>|g' "$_steps/report.txt"
  dpkg-query --show --showformat 'deb: ${Package} ${Version}\n' libc6 libstdc++6 gcc cmake
} >BUILD-INFO.txt
sums=$(find . -type f -printf '%P\0' | sort -z | xargs -0 sha256sum --)
echo "$sums" >SHA256SUMS
