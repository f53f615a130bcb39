# shellcheck shell=bash
# Makes a folder work wherever it is put. Links the libraries that its machine must have into /bundle/system.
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
mkdir -p /bundle/system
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
  [[ $root == "$PREFIX" ]] || leave_to_other_wheels "${own[@]}"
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
