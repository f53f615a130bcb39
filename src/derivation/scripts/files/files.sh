#!/bin/bash
# Sorts the files in /project into what the compiler gets and what each suite gets.
# envgen sends only the project's files. A plain `docker build` sends others too, and they end here.
set -euo pipefail
shopt -s globstar dotglob nullglob
export LC_ALL=C
IFS=
_exclude=() _gitignore=() _include=() _suite_paths=()
# shellcheck source=/dev/null
. /steps/inputs.sh
# shellcheck source=/dev/null
[[ ! -f /steps/rules.sh ]] || . /steps/rules.sh

mkdir -p /included /sorted
cd /project
find . -name .git -prune -exec rm -rf {} +
declare -A real verdicts
while read -r -d '' path; do real[$path]=1; done < <(find . -mindepth 1 -printf '%p\0' -type d -printf '%p/\0')

# Prints the paths that the patterns match, each followed by a NUL. Unlike bash, it does not look behind a link.
matching() {
  local pattern path
  for pattern; do
    for path in ./$pattern; do
      if [[ -n ${real[$path]:-} && (-e $path || -L $path) ]]; then printf '%s\0' "${path%/}"; fi
    done
  done
}

# copy FOLDER PATTERN...
copy() { matching "${@:2}" | tar --create --null --verbatim-files-from --hard-dereference --files-from=- | tar --extract --directory="$1"; }
remove() { matching "$@" | xargs -0r rm -rf; }

remove "${_exclude[@]}"
copy /included "${_include[@]}"
for ((i = 0; i < ${#_gitignore[@]}; i += 2)); do
  while read -r -d '' path; do verdicts[$path]=${_gitignore[i]}; done < <(matching "${_gitignore[i + 1]}")
done
for path in "${!verdicts[@]}"; do [[ ${verdicts[$path]} == take ]] || printf '%s\0' "$path"; done | xargs -0r rm -rf
cp --archive /included/. .
# Only files are in the project's key, as in git.
find . -mindepth 1 -type d -empty -delete
for ((i = 0; i < ${#_suite_paths[@]}; i += 2)); do
  mkdir -p "/sorted/suites/${_suite_paths[i]}"
  copy "/sorted/suites/${_suite_paths[i]}" "${_suite_paths[i + 1]}"
done
for ((i = 1; i < ${#_suite_paths[@]}; i += 2)); do remove "${_suite_paths[i]}"; done
find . -mindepth 1 -type d -empty -delete
cp --archive . /sorted/compile
# Of a file's mode only the owner's right to run it is in the key, as in git.
find /sorted ! -type l \( -type d -o -perm -u+x \) -exec chmod 00755 {} +
find /sorted -type f ! -perm -u+x -exec chmod 00644 {} +
find /sorted -exec touch --no-dereference --date=@315532800 {} +
