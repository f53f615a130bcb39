# shellcheck shell=bash
# Copies into $root what it needs from outside: libraries into $libraries, and other files into $data.
# It is a part of relocate.sh.
# shellcheck disable=SC2034 # The other parts read what it finds.
declare PREFIX root libraries data grafts=
declare -a _keep _bundle _system kept
declare -A is_essential homes origins loaders used debs

soname() { readelf --wide --dynamic "$1" 2>/dev/null | sed -nE 's/.*\(SONAME\)[^[]*\[(.*)\]$/\1/p'; }

# Prints where a path of the image belongs. All prefixes are laid over each other.
place() {
  local path=$1/
  case $path in
    "$root"/*) echo "$1" && return ;;
    /opt/envgen/*) path=${path#/opt/envgen/*/} ;;
    /usr/local/*) path=${path#/usr/local/} ;;
    /usr/* | "$PREFIX"/*) path=${path#@(/usr|"$PREFIX")/} ;;
    *) path=${path#/} ;;
  esac
  case $path in
    lib/* | lib64/*) path=$libraries/${path##lib?(64|/"$HOSTTYPE"-linux-gnu|/gcc/+([^/])/+([^/]))/} ;;
    *) path=$data/$path ;;
  esac
  echo "${path%/}"
}

# Notes where a file comes from: its package's `keep` counts, and its .deb file's licence goes along.
note_origin() {
  local path
  for path in "$1" "$(realpath "$1")"; do
    [[ ! $path =~ ^/opt/envgen/[^/]+ ]] || used[${BASH_REMATCH[0]}]=${used[${BASH_REMATCH[0]}]:-}$2
  done
  if [[ $path != /opt/* && $2 == bundled ]] && path=$(owner "$path") && [[ -n $path ]]; then debs[$path]=1; fi
}

# Whether the bare base has this file.
is_of_base() {
  local deb
  [[ $1 != /opt/* ]] && deb=$(owner "$1") && [[ -v is_essential[${deb:-?}] ]]
}

# supply NAME PATH OTHERWISE [FOLDER]: sees to it that a library is there. Its home stays empty if the machine must have it.
# OTHERWISE is for one that no list names: `bundle`, `leave`, or the file to blame.
supply() {
  local name=$1 path=$2 file=${1##*/} folder=${4:-$libraries}
  if [[ -v homes[$name] ]] || is_driver_library "$file"; then return; fi
  homes[$name]=
  [[ $path != 'not found' ]] || fail "$3 needs $name, which is not found; 'envgen audit' says what has it"
  if [[ $(realpath "$path") == "$root"/* ]]; then
    homes[$name]=$(realpath "${path%/*}")
  elif is_of_base "$path"; then
    :
  elif matches "$file" "${_system[@]}"; then
    ln -sf "$path" "/bundle/system/$file"
    note_origin "$path" system
  elif [[ -n $grafts && $3 == /* ]] && matches "$file" "${_bundle[@]}"; then
    # auditwheel will copy it under a name of its own, unless `keep` asks for it under this one.
    unset "homes[$name]"
    ln -sf "$path" "$grafts/$file"
    note_origin "$path" bundled
  elif [[ $3 == bundle ]] || matches "$file" "${_bundle[@]}"; then
    homes[$name]=$folder
    [[ -z $grafts ]] || rm -f "$grafts/$file"
    [[ -e $folder/$file ]] || install -D -m 755 "$path" "$folder/$file"
    note_origin "$path" bundled
    origins[$folder/$file]=$path
  elif [[ $3 == leave ]]; then
    unset "homes[$name]"
  else
    fail "$3 needs $file: add it to 'bundle' or 'system' under [project.artifacts], or link it statically"
  fi
}

# Supplies all that a binary links.
supply_linked() {
  local name path
  while read -r name path; do supply "$name" "$path" "$1"; done < <(linked "$1")
}

# A library of another wheel, such as PyTorch's, stays that wheel's. So does what it loads from further wheels.
leave_to_other_wheels() {
  local name path
  while read -r name path; do
    homes[$name]=
    echo "$name $path" >>/bundle/other-wheels
  done < <(wheel_libraries "$@")
}

# supply_library PATH OTHERWISE: under its soname, and under its own name. Sets $home, as `supply` does.
supply_library() {
  local name alias real
  name=$(soname "$1") alias=$(place "$1") real=$(realpath "$1")
  [[ -n $name && ($1 -ef ${1%/*}/$name || $1 -ef ${real%/*}/$name) ]] || name=${1##*/}
  # Plugins in different folders may have one name.
  [[ ${alias%/*} == "$libraries" ]] || unset "homes[$name]"
  supply "$name" "$1" "$2" "${alias%/*}"
  home=${homes[$name]:-}
  [[ -z $home && $2 == leave ]] || supply_linked "$1"
  # A wheel cannot hold links, and nothing asks for a library by its whole version.
  [[ -n $home && ! -e $alias && ($root == "$PREFIX" || ${1##*/} != "${real##*/}") ]] || return 0
  mkdir -p "${alias%/*}"
  ln --symbolic --relative "$home/$name" "$alias"
}

# Copies a file to its place, unless that is taken.
supply_file() {
  local target
  target=${2:-$(place "$1")}
  [[ ! -e $target ]] || return 0
  mkdir -p "${target%/*}"
  cp --dereference "$1" "$target"
  note_origin "$1" bundled
  if is_binary "$1"; then supply_linked "$1"; fi
}

# Supplies what `keep` names, for each package that something was taken from.
supply_kept() {
  local i prefix file
  # Backwards, so that a package is looked at after all that could load it.
  for ((i = ${#_keep[@]} - 2; i >= 0; i -= 2)); do
    prefix=${_keep[i]}
    [[ -v used[$prefix] ]] || continue
    kept_files "${_keep[@]:i:2}"
    for file in "${kept[@]}"; do
      if [[ $file == "$root"/* ]]; then
        :
      elif [[ ${used[$prefix]} != *bundled* ]]; then
        [[ ${file##*/} != *.so* ]] || ln -sf "$file" /bundle/system
      elif [[ ${file##*/} == *.so* ]] && is_binary "$file"; then
        supply_library "$file" bundle
      else
        supply_file "$file"
      fi
    done
    for file in "${!origins[@]}"; do [[ ${origins[$file]} != "$prefix"/* ]] || loaders[$file]=1; done
  done
}

# A link within the project becomes relative. One to a package or to the build becomes a copy.
supply_links() {
  local link target file
  while IFS= read -r -d '' link; do
    target=$(realpath --canonicalize-missing "$link")
    if [[ $target/ == "$root"/* ]]; then
      [[ $(readlink "$link") != /* ]] || ln --symbolic --relative --force --no-target-directory "$target" "$link"
    elif [[ $target == /@(opt|src|build)/* && -e $target ]]; then
      rm "$link"
      while IFS= read -r -d '' file; do
        supply_file "$file" "$link${file#"$target"}"
      done < <(find -L "$target" -type f -print0)
    fi
  done < <(find "$root" -type l -print0 | sort -z)
}
