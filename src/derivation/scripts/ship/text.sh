# shellcheck shell=bash
# Takes the image's paths out of the text files in $root, and supplies what they name. It is a part of bundle.sh.
declare root
declare -a _prefixes _system

# supply_for_linking PATH USER: leaves $home empty if the machine must have the library.
supply_for_linking() {
  home=
  if is_binary "$1"; then
    supply_library "$1" "$2"
  elif [[ $1 == /opt/*.a ]] && ! matches "${1##*/}" "${_system[@]}"; then
    supply_file "$1"
    home=$root
  fi
}

supply_headers() {
  local target
  target=$(place "$1")
  mkdir -p "$target"
  tar --create --dereference --directory="$1" . | tar --extract --skip-old-files --directory="$target"
}

# translate PATH FILE BASE: sets $translated. BASE stands for the file's own folder.
translate() {
  local path=$1 name=${1##*/}
  translated=$path
  if [[ $path == "$root" || $path == "$root"/* ]]; then
    :
  elif [[ $name == lib*.@(a|so|so.*) && -f $path ]]; then
    supply_for_linking "$path" "$2"
    if [[ -z $home ]]; then
      name=${name#lib}
      [[ $path != /opt/* ]] || translated=-l${name%%.@(a|so|so.*)}
      return
    fi
  elif [[ $path != @(/opt/envgen/*|"$PREFIX"|"$PREFIX"/*) ]]; then
    return
  elif [[ $path/ == */include/* && -d $path ]]; then
    supply_headers "$path"
  elif [[ -f $path && ! -e $(place "$path") ]]; then
    warn "${2#"$root"/} names $path, which is not among the artifacts: add it to 'keep' under [runtime]"
  fi
  translated=$3/$(relative "$(place "$path")" "$2")
  translated=${translated%/.}
}

# rewrite FILE BASE
rewrite() {
  local rest text='' path translated
  rest=$(<"$1")
  while [[ $rest =~ /(opt|usr)/[[:alnum:]_+./~@-]+ ]]; do
    path=${BASH_REMATCH[0]}
    text+=${rest%%"$path"*} rest=${rest#*"$path"} translated=$path
    # It may be the end of a longer path.
    [[ $text == *@([[:alnum:]_.]|"}"|")") && $text != *-@([ILR]|isystem) ]] || translate "$path" "$1" "$2"
    [[ $path != */ || $translated == */ ]] || translated+=/
    text+=$translated
  done
  [[ $text$rest == "$(<"$1")" ]] || printf '%s\n' "$text$rest" >"$1"
}

# Sets $found to the first of these paths that a package has. Later packages win, as they do in a build.
find_in_packages() {
  local i path
  for ((i = ${#_prefixes[@]} - 1; i >= 0; i--)); do
    for path; do
      found=${_prefixes[i]}/$path
      [[ ! -f $found ]] || return 0
    done
  done
  return 1
}

# A package is found by its name alone in the image, as in -lz. It must be so here too.
supply_named_libraries() {
  local name found
  while read -r name; do
    if find_in_packages "lib/lib$name."{so,a}; then supply_for_linking "$found" "$1"; fi
  done < <(grep -oP '(?<![\w-])-l\K[\w+.-]+' "$1")
}

rewrite_pc() {
  local name found required
  supply_named_libraries "$1"
  # shellcheck disable=SC2016 # pkg-config expands it.
  rewrite "$1" '${pcfiledir}'
  read -ra required < <(sed -nE 's/^Requires(\.private)?://p' "$1" | tr ',\n' '  ' && echo)
  for name in "${required[@]}"; do
    if [[ ! -e ${1%/*}/$name.pc ]] && find_in_packages {lib,share}/"pkgconfig/$name.pc"; then
      supply_file "$found" "${1%/*}/$name.pc"
      [[ ! -d ${found%/*/*/*}/include ]] || supply_headers "${found%/*/*/*}/include"
      rewrite_pc "${1%/*}/$name.pc"
    fi
  done
}

# shellcheck disable=SC2016 # The script expands these.
rewrite_script() {
  local name
  if [[ $(head -n 1 "$1") =~ ^#!\ ?/opt/[^\ ]*/([^/\ ]+)(.*) ]]; then
    name=${BASH_REMATCH[1]/#python*/python3}
    { echo "#!/usr/bin/env ${BASH_REMATCH[2]:+-S }$name${BASH_REMATCH[2]}" && tail -n +2 "$1"; } >/tmp/script
    cat /tmp/script >"$1"
  fi
  # A variable means nothing between single quotes.
  if head -n 1 "$1" | grep -qE '\b(ba|da)?sh\b' && grep -qE '/opt/(project|envgen)' "$1" && ! grep -qE "'[^']*/opt/[^']*'" "$1"; then
    supply_named_libraries "$1"
    rewrite "$1" '${_own_folder}'
    sed -i '1a _own_folder=$(dirname "$(readlink -f "${BASH_SOURCE:-$0}")")' "$1"
  fi
}

rewrite_texts() {
  local file files start
  # libtool's files hold nothing but paths, and linking works without them.
  find "$root" -name 'lib*.la' -delete
  mapfile -d '' files < <(find "$root" -type f -print0 | sort -z)
  for file in "${files[@]}"; do
    case $file in
      *.pc) rewrite_pc "$file" ;;
      *.cmake)
        supply_named_libraries "$file"
        # shellcheck disable=SC2016 # CMake expands it.
        rewrite "$file" '${CMAKE_CURRENT_LIST_DIR}'
        ;;
      *) if IFS= read -r -d '' -n 2 start <"$file" && [[ $start == '#!' ]] && grep -qI '' "$file"; then rewrite_script "$file"; fi ;;
    esac
  done
}
