# shellcheck shell=bash
# What envgen adds to a package's prefix. It is a part of package.sh.
: "${_scratch:?}"
declare -a _loads

# Keeps the licence texts that are under the current folder, before a build can move them.
save_licenses() {
  mkdir -p "$_scratch/licenses"
  LC_ALL=C find . -regextype posix-extended -type f \
    -iregex '.*/((un)?licen[cs]e|copying|copyright|notice|eula)([-_.][^/]*|[0-9]|s/[^/]*)?' \
    ! -regex '.*\.(am|c|cc|cmake|cpp|go|h|hpp|in|java|js|json|pl|py|rs|sh|toml|xml|ya?ml)' \
    -exec cp --parents --no-preserve=mode --target-directory="$_scratch/licenses" {} +
}

install_licenses() {
  [[ -n $(ls -A "$_scratch/licenses") ]] || return 0
  mkdir -p "$PREFIX/share/licenses/$PKG_NAME"
  cp --recursive "$_scratch/licenses/." "$PREFIX/share/licenses/$PKG_NAME"
}

# link_into FOLDER FILE [NAME]: unless that name is taken.
link_into() {
  local link=$1/${3:-${2##*/}}
  [[ ! -e $link && ! -L $link ]] || return 0
  mkdir -p "${link%/*}"
  ln -s "$2" "$link"
}

# Only `lib` and `include` are searched, so they get links to what is in the other usual folders.
link_other_folders() {
  local folder name
  for folder in lib64 {lib,include}/"$HOSTTYPE-linux-gnu"; do
    [[ -d $PREFIX/$folder && ! -L $PREFIX/$folder ]] || continue
    while IFS= read -r -d '' name; do
      link_into "$PREFIX/${folder%%[/6]*}" "$PREFIX/$folder/$name" "$name"
    done < <(find "$PREFIX/$folder" ! -type d -printf '%P\0')
  done
}

# A vendor's library looks beside itself for what it loads with dlopen, so those of other packages get links there.
link_loaded() {
  local IFS='' pattern path
  for pattern in "${_loads[@]}"; do
    for path in $pattern; do
      if [[ -f $path && ${path##*/} == *.so* ]]; then link_into "$PREFIX/lib" "$path"; fi
    done
  done
}
