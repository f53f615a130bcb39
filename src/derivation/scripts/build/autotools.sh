# shellcheck shell=bash
# Makes a change to configure.ac, a Makefile.am or a macro take effect. It is a part of common.sh.
: "${_scratch:?}"
# By the folder of a `configure`: a changed input whose output is out of date, and an output that was changed alone.
declare -A _stale _edited

# Sets $folder to the nearest above a file that has a generated `configure`.
find_configure() {
  folder=$1
  while [[ $folder == */* ]]; do
    folder=${folder%/*}
    if [[ -f $folder/configure && (-f $folder/configure.ac || -f $folder/configure.in) ]]; then return; fi
  done
  return 1
}

# watching FOLDER COMMAND...: runs the command, and notes what it has changed under the folder.
watching() {
  local stamp=$_scratch/stamp file folder output files outputs=()
  local -A follows
  stamp "$stamp"
  "${@:2}"
  mapfile -d '' files < <(find "$1" -newer "$stamp" -type f \( -name 'configure*' -o -name '*.am' -o -name '*.in' -o -name '*.m4' \) -print0)
  for file in "${files[@]}"; do
    find_configure "$file" || continue
    output=$folder/configure
    case $file in
      */configure.ac | */configure.in) ;;
      */aclocal.m4) [[ $output -nt $stamp ]] || continue ;;
      *.m4) grep -qE 'AC_DEFUN|m4_define' "$file" || continue ;;
      *.am) if [[ -f ${file%.am}.in ]]; then output=${file%.am}.in; else output=$folder/Makefile.in; fi ;;
      *)
        if [[ $file == */configure || -f ${file%.in}.am ]]; then outputs+=("$file"); fi
        continue
        ;;
    esac
    follows[$output]=1
    # Where the output has been changed along with it, make must not try to generate that.
    if [[ $output -nt $stamp ]]; then touch --date=@0 "$file"; else _stale[$folder]=${file#"$1"/}; fi
  done
  for file in "${outputs[@]}"; do
    if [[ ! -v follows[$file] ]] && find_configure "$file"; then _edited[$folder]=${file#"$1"/}; fi
  done
}

# Where that cannot be done, `configure` says why when it is run. A build may not use it, or may generate it in its own way.
regenerate_configure() {
  local folder why header
  for folder in "${!_stale[@]}"; do
    rm "$folder/configure"
    if [[ -v _edited[$folder] ]]; then
      why="generating its files again would undo the change to ${_edited[$folder]}: change only the sources of both"
    elif ! command -v autoreconf >/dev/null; then
      why='configure must be generated again: set system = "autotools" under [build]'
    else
      echo "envgen: ${_stale[$folder]} is patched, so configure is generated again"
      # Some projects write their header's template by hand.
      if grep -rqs --include='*.in' --include='*.hin' 'by autoheader' "$folder"; then header=autoheader; else header=true; fi
      if AUTOHEADER=$header autoreconf --force --install "$folder"; then continue; fi
      why="autoreconf has failed above: add what it lacks to [apt] build, or generate configure in 'prepare'"
    fi
    printf '#!/bin/sh\ncat >&2 <<\\END\nerror: %s is patched, and %s\nEND\nexit 1\n' "${_stale[$folder]}" "$why" >"$folder/configure"
    chmod +x "$folder/configure"
    touch --date=@0 "$folder/configure"
  done
  _stale=()
}
