#!/bin/bash
# autotools.sh STAMP: makes a change to configure.ac, Makefile.am or a macro count, if it is newer than the stamp.
# A `configure` that is out of date gives way to configure.sh, so a build that does not use it pays nothing.
set -euo pipefail
stamp=$1
declare -A stale changed overwritten

# Sets $folder to the nearest above a file that has a generated `configure`.
find_folder() {
  folder=$1
  while [[ $folder == */* ]]; do
    folder=${folder%/*}
    if [[ -f $folder/configure && (-f $folder/configure.ac || -f $folder/configure.in) ]]; then return; fi
  done
  return 1
}

mapfile -d '' files < <(find . -newer "$stamp" -type f \( -name 'configure*' -o -name '*.am' -o -name '*.in' -o -name '*.m4' \) -print0)
for file in "${files[@]}"; do
  find_folder "$file" || continue
  case $file in
    */aclocal.m4) continue ;;
    */configure.ac | */configure.in) output=$folder/configure ;;
    *.m4) if grep -qE 'AC_DEFUN|m4_define' "$file"; then output=$folder/configure; else continue; fi ;;
    *.am) if [[ -f ${file%.am}.in ]]; then output=${file%.am}.in; else output=$folder/Makefile.in; fi ;;
    *)
      if [[ $file == */configure || -f ${file%.in}.am ]]; then overwritten[$file]=$folder; fi
      continue
      ;;
  esac
  changed[$output]=1
  # Where the patch has brought the result along, make must not try to make it again.
  if [[ $output -nt $stamp ]]; then touch --date=@315532800 "$file"; else stale[$folder]=$file; fi
done

for folder in "${!stale[@]}"; do
  lost=
  for file in "${!overwritten[@]}"; do [[ ${overwritten[$file]} != "$folder" || -v changed[$file] ]] || lost=$file; done
  rm "$folder/configure"
  # shellcheck disable=SC2016 # The new script expands it.
  printf '#!/bin/sh\nexec bash %q "$0" %q %q "$@"\n' "${0%/*}/configure.sh" "${stale[$folder]#./}" "${lost#./}" >"$folder/configure"
  chmod +x "$folder/configure"
  touch --date=@0 "$folder/configure"
done
