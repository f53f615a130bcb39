# shellcheck shell=bash
# Makes the binaries of $root find their libraries from any folder. It is a part of relocate.sh.
declare root libraries
declare -A homes loaders

# relative FOLDER FILE: prints the way from the file to the folder, once both are installed.
relative() {
  local installed=("$1" "${2%/*}")
  # pip puts what is in these two folders of a wheel beside the rest.
  [[ $root != /bundle/wheels/* ]] || installed=("${installed[@]/#"$root"\/*.data\/p@(lat|ure)lib/$root}")
  realpath --canonicalize-missing --no-symlinks --relative-to "${installed[1]}" "${installed[0]}"
}

# Prints the folders that a file needs in its run path, beside those that it has relative to itself.
needed_folders() {
  local file=$1 entry name
  for entry in "${old[@]}"; do
    case $entry in "$PREFIX"/* | /opt/envgen/*) place "${entry%/}" ;; esac
  done
  for name in "${needs[@]}"; do echo "${homes[$name]:-}"; done
  # In the image, the loader's cache has served it.
  if [[ -v loaders[$file] && $(readelf --wide --dyn-syms "$file") == *' UND dlopen'* ]]; then
    printf '%s\n' "$libraries" "$root"/{lib64,lib/"$HOSTTYPE-linux-gnu"}
  fi
}

set_run_path() {
  local file=$1 dynamic path old new=() needs entry name flags=()
  dynamic=$(readelf --wide --dynamic "$file")
  path=$(sed -nE 's/.*\((RPATH|RUNPATH)\)[^[]*\[(.*)\]$/\2/p' <<<"$dynamic" | tail -n 1)
  IFS=: read -ra old <<<"$path"
  mapfile -t needs < <(sed -nE 's/.*\(NEEDED\)[^[]*\[(.*)\]$/\1/p' <<<"$dynamic")

  for entry in "${old[@]}"; do [[ ! $entry =~ ^\$\{?ORIGIN ]] || new+=("$entry"); done
  while IFS= read -r entry; do
    [[ -d $entry ]] || continue
    entry=\$ORIGIN/$(relative "$entry" "$file")
    entry=${entry%/.}
    [[ :$(IFS=: && echo "${new[*]%/}"): == *:"$entry":* ]] || new+=("$entry")
  done < <(needed_folders "$file")

  for name in "${needs[@]}"; do [[ $name != /* ]] || patchelf --replace-needed "$name" "${name##*/}" "$file"; done
  entry=$(IFS=: && echo "${new[*]}")
  # Only a file that needs it is rewritten: patchelf can damage a vendor's library.
  [[ $entry != "$path" ]] || return 0
  # Unlike a RUNPATH, an RPATH also serves what the file's libraries load.
  [[ $dynamic != *'(RPATH)'* || $dynamic == *'(RUNPATH)'* ]] || flags=(--force-rpath)
  patchelf "${flags[@]}" --set-rpath "${entry:-\$ORIGIN}" "$file"
}
