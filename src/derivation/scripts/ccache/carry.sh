#!/bin/bash
# carry.sh import|export KEY: moves entries into the engine's compiler cache, or packs those of the last build on that `sdk`.
set -euo pipefail
kept=/run/envgen/ccache/kept most=$((2 << 30))
mkdir -p "$kept/entries"
cd "$kept/entries"

if [[ $1 == import ]]; then
  tar --extract --no-same-owner --skip-old-files --file /run/envgen/ccache/entries/entries.tar
  exit
fi
# ccache names an entry by its digest, and touches each that it uses.
entry=(-regextype egrep -regex '.*/[0-9a-z]{20}[^/]*')
total=0
while read -r size path; do
  (((total += size) <= most)) || break
  echo "$path"
done < <([[ ! -f $kept/began-$2 ]] || find . "${entry[@]}" -type f -newer "$kept/began-$2" -printf '%s %p\n' | sort -n) |
  tar --create --blocking-factor=1 --file /entries.tar --files-from=-
