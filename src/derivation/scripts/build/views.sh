#!/bin/bash
# views.sh [VIEW PREFIX]...: makes each view anew, as a tree of links to the folders of its prefixes.
set -euo pipefail
shopt -s nullglob
umask 022

for ((i = 1; i < $#; i += 2)); do rm -rf "${!i}"; done
while (($# > 1)); do
  mkdir -p "$1"
  for folder in "$2"/*/; do
    folder=${folder%/}
    target=$1/${folder##*/}
    # A link between a prefix's own folders, as from lib64 to lib, stays one.
    if [[ -L $folder && ! -e $target && ! -L $target && $(readlink "$folder") != /* ]]; then
      cp --no-dereference "$folder" "$target"
    elif [[ ! -L $folder ]]; then
      mkdir -p "$target"
      cp --recursive --symbolic-link --remove-destination "$folder/." "$target/"
    fi
  done
  shift 2
done
