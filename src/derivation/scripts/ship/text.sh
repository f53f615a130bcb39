# shellcheck shell=bash
# Takes the image's paths out of the text files in $root, and supplies what they name. It is a part of relocate.sh.
# shellcheck disable=SC2016 # The files that it writes expand these.
declare PREFIX root libraries _scripts
declare -a _prefixes _system
declare -A headers

supply_headers() {
  local target
  [[ -d $1 && ! -v headers[$1] ]] || return 0
  headers[$1]=1 target=$(place "$1")
  mkdir -p "$target"
  tar --create --dereference --ignore-failed-read --directory="$1" . | tar --extract --skip-old-files --directory="$target"
}

# A package's library comes with the package's headers. $home stays empty if the machine must have it.
supply_for_linking() {
  home=
  if is_binary "$1"; then
    supply_library "$1" leave
  elif [[ $1 == /opt/*.a ]] && ! matches "${1##*/}" "${_system[@]}"; then
    supply_file "$1"
    home=$root
  fi
  if [[ -n $home && $1 =~ ^/opt/envgen/[^/]+ ]]; then supply_headers "${BASH_REMATCH[0]}/include"; fi
}

# translate PATH FILE: sets $translated, unless the path stays. A new path is the way from the file, after a slash.
translate() {
  local path=$1 name=${1##*/}
  translated=
  if [[ $path/ == "$root"/* ]]; then
    :
  elif [[ $name == lib*.@(a|so|so.*) && -f $path ]]; then
    supply_for_linking "$path"
    if [[ -z $home ]]; then
      name=${name#lib}
      [[ $path != /opt/* ]] || translated=-l${name%%.@(a|so|so.*)}
      return
    fi
  elif [[ $path/ != @(/opt/envgen|"$PREFIX")/* ]]; then
    return
  elif [[ $path/ == */include/* && -d $path ]]; then
    supply_headers "$path"
  elif [[ -f $path && ! -e $(place "$path") ]]; then
    warn "${2#"$root"/} names $path, which is not among the artifacts: add it to 'keep' under [runtime]"
  fi
  translated=/$(relative "$(place "$path")" "$2")
  [[ $path != */ ]] || translated+=/
}

# rewrite KIND FILE BASE: BASE stands for the file's own folder.
rewrite() {
  local path translated pairs=()
  while read -r path; do
    translate "$path" "$2"
    [[ -z $translated ]] || pairs+=("$path" "$translated")
  done < <(perl "$_scripts/replace.pl" "$@" | sort -u)
  ((${#pairs[@]} == 0)) || perl "$_scripts/replace.pl" "$@" "${pairs[@]}"
}

# Sets $found to the first of these paths that a package has. Later packages win, as they do in a build.
find_in_packages() {
  local i path
  for ((i = ${#_prefixes[@]} - 1; i >= 0; i--)); do
    for path; do
      found=${_prefixes[i]}/$path
      [[ ! -e $found ]] || return 0
    done
  done
  return 1
}

# In the image, a package's library is found by its name alone, as in -lz. Sets $supplied if the file names any.
supply_named_libraries() {
  local name found
  supplied=
  while read -r name; do
    find_in_packages "lib/lib$name."{so,a} || continue
    supply_for_linking "$found"
    supplied+=$home
  done < <(grep -oP '(?<![\w-])-l\K[\w+.-]+' "$1" | sort -u)
}

rewrite_pc() {
  local name found required supplied
  rewrite plain "$1" '${pcfiledir}'
  supply_named_libraries "$1"
  [[ -z $supplied ]] || sed -i "s|^Libs:|& -L\${pcfiledir}/$(relative "$libraries" "$1")|" "$1"
  read -ra required < <(sed -nE 's/^Requires(\.private)?://p' "$1" | tr ',\n' '  ' && echo)
  for name in "${required[@]}"; do
    if [[ ! -e ${1%/*}/$name.pc ]] && find_in_packages {lib,share}/"pkgconfig/$name.pc"; then
      supply_file "$found" "${1%/*}/$name.pc"
      supply_headers "${found%/*/*/*}/include"
      rewrite_pc "${1%/*}/$name.pc"
    fi
  done
}

# supply_config PREFIX FOLDER: a package's CMake files, and what they import.
supply_config() {
  local file
  for file in "$2"/*.cmake; do supply_file "$file"; done
  while read -r file; do
    if [[ $file != *.@(a|so|so.*) ]]; then
      [[ ! -f $1/$file ]] || supply_file "$1/$file"
      continue
    fi
    supply_for_linking "$1/$file"
    [[ -z $home ]] || continue
    # These files would fail on a library that is left to the machine. They are the machine's then too.
    for file in "$2"/*.cmake; do rm "$(place "$file")"; done
    rmdir --ignore-fail-on-non-empty "$(place "$2")"
    return
  done < <(grep -ohP '_IMPORT_PREFIX}/\K[^";]+' "$2"/*.cmake | sort -u)
  supply_headers "$1/include"
  for file in "$2"/*.cmake; do
    file=$(place "$file")
    # What they name may have moved, as from lib64 to lib.
    sed -i -E "s#[$][{](_IMPORT_PREFIX|PACKAGE_PREFIX_DIR)[}]/#$1/#g" "$file"
    rewrite_cmake "$file"
  done
}

# Supplies what CMake's find_dependency(NAME) needs of a package: its own CMake files, or else its libraries.
supply_dependency() {
  local prefix config file
  for prefix in "${_prefixes[@]}"; do
    config=$(find "$prefix" -maxdepth 4 \( -iname "$1-config.cmake" -o -iname "$1Config.cmake" \) ! -path '*/lib64/*' | sort | sed -n 1p)
    if [[ -n $config && ! -e $(place "$config") ]]; then
      supply_config "$prefix" "${config%/*}"
    elif [[ -z $config && ${prefix#*-} == ?(lib)"${1,,}"-* ]]; then
      for file in "$prefix"/lib/lib*.{a,so}; do supply_for_linking "$file"; done
    fi
  done
}

rewrite_cmake() {
  local name found base=CMAKE_CURRENT_LIST_DIR
  # A consumer has no -L for a library that is given by its name alone. But that may be a target's name there too.
  while read -r name; do
    if ! grep -qF "add_library($name " "$1" && find_in_packages "lib/lib$name."{so,a}; then
      sed -i -E "/INTERFACE_LINK_LIBRARIES/ s#([\";]|ONLY:)(-l)?${name//+/\\+}([\";>])#\\1\$<IF:\$<TARGET_EXISTS:$name>,$name,$found>\\3#g" "$1"
    fi
  done < <(grep INTERFACE_LINK_LIBRARIES "$1" | grep -oP '([";]|ONLY:)(-l)?\K[\w+.-]+(?=[";>])' | sort -u)
  # In a function or a macro, that variable is the caller's folder.
  if grep -qiE '^\s*(function|macro)\s*\(' "$1" && grep -qE '/opt/(project|envgen)' "$1"; then
    base=_own_folder_$(cksum <"$1" | cut -d ' ' -f 1)
    sed -i "1i set($base \"\${CMAKE_CURRENT_LIST_DIR}\" CACHE INTERNAL \"\")" "$1"
  fi
  rewrite plain "$1" "\${$base}"
  while read -r name; do supply_dependency "$name"; done < <(grep -ioP '^\s*find_(dependency|package)\s*\(\s*\K[\w-]+' "$1" | sort -u)
}

rewrite_script() {
  local first
  sed -i -E '1 { s|^#! ?/opt/\S*/python[0-9.]*$|#!/usr/bin/env python3|; s|^#! ?/opt/\S*/python[0-9.]* |#!/usr/bin/env -S python3 | }' "$1"
  read -r first <"$1" || true
  [[ $first =~ [/\ ](ba|da)?sh($|\ ) ]] && grep -qE '/opt/(project|envgen)' "$1" || return 0
  supply_named_libraries "$1"
  rewrite shell "$1" '${_own_folder}'
  sed -i '1a _own_folder=$(dirname "$(readlink -f "${BASH_SOURCE:-$0}")")' "$1"
}

rewrite_texts() {
  local file files start
  # libtool's files hold nothing but paths, and linking works without them.
  find "$root" -name '*.la' \( -xtype l -o -exec grep -qI '^libdir=' {} \; \) -print0 | xargs -0 rm -f
  mapfile -d '' files < <(find "$root" -type f -print0 | sort -z)
  for file in "${files[@]}"; do
    case $file in
      *.pc) rewrite_pc "$file" ;;
      *.cmake) rewrite_cmake "$file" ;;
      *) if IFS= read -r -d '' -n 2 start <"$file" && [[ $start == '#!' ]] && grep -qI /opt/ "$file"; then rewrite_script "$file"; fi ;;
    esac
  done
}
