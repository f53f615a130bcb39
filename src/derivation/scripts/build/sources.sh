# shellcheck shell=bash
# Unpacks and patches sources. It is a part of common.sh.
: "${_scripts:?}" "${_steps:?}" "${_scratch:?}"
declare -a _sources _patches _files

extract() {
  case $1 in
    tar*) tar --extract --no-same-owner --no-same-permissions --file "$2" ;;
    # 1 is a warning, as of the backslashes in an archive from Windows.
    zip) unzip -q "$2" || (($? == 1)) ;;
    conda) unzip -p "$2" 'pkg-*.tar.zst' | tar --extract --no-same-owner --zstd ;;
    deb) dpkg-deb --extract "$2" . ;;
  esac
}

# What macOS and Windows add to an archive, and hide when they unpack it.
remove_litter() {
  rm -rf __MACOSX .DS_Store Thumbs.db desktop.ini
  find . -name '._*' -type f -print0 | { LC_ALL=C xargs -0r grep -laZP '^\x00\x05\x16\x07' || true; } | xargs -0r rm --
}

# unpack FORMAT DIGEST DEST
unpack() {
  local download=/run/envgen/downloads/$2 top=$_scratch/unpack entries
  if [[ $1 == file ]]; then
    install -D -m 644 -- "$download" "$3"
    return
  elif [[ $1 == folder ]]; then
    mkdir -p -- "$3"
    cp --archive --remove-destination -- "/run/envgen/folders/$2/." "$3"
    return
  fi
  mkdir -p -- "$top" "$3"
  (
    cd "$top" || exit
    extract "$1" "$download"
    remove_litter
  )
  mapfile -d '' entries < <(find "$top" -mindepth 1 -maxdepth 1 -print0)
  # A .deb or .conda file is laid out like a prefix: its one top folder is content, not wrapping.
  if [[ $1 != deb && $1 != conda && ${#entries[@]} == 1 && -d ${entries[0]} && ! -L ${entries[0]} ]]; then
    top=${entries[0]}
  fi
  cp --archive --link --remove-destination -- "$top/." "$3"
  rm -rf "$_scratch/unpack"
}

# `lock` says the same, but only of an archive that it downloads.
warn_of_submodules() {
  local path
  [[ -f .gitmodules ]] || return 0
  while read -r path; do
    [[ ! -d $path || -n $(ls -A -- "$path") ]] || echo "envgen: warning: the source has no files of its submodule $path"
  done < <(sed -nE 's/\s*$//; s/^\s*path\s*=\s*//p' .gitmodules)
}

apply() {
  echo "envgen: applying ${1##*/}"
  if grep -qax 'GIT binary patch' "$1"; then
    git apply --whitespace=nowarn "$1"
  else
    patch --batch --forward --binary --no-backup-if-mismatch --strip 1 --input "$1"
  fi
}

# Lays out sources, patches and extra files, in the current folder.
lay_out() {
  local i patch
  for ((i = 0; i < ${#_sources[@]}; i += 3)); do unpack "${_sources[@]:i:3}"; done
  ((${#_sources[@]} == 0)) || warn_of_submodules
  for patch in "${_patches[@]}"; do watching "$PWD" apply "$_steps/$patch"; done
  regenerate_configure
  for ((i = 0; i < ${#_files[@]}; i += 2)); do install -D -m 755 -- "$_steps/${_files[i]}" "$PKG_FILES/${_files[i + 1]}"; done
}
