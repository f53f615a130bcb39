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
# ccache touches each entry that it uses.
total=0
while read -r size path; do
  (((total += size) <= most)) || break
  echo "$path"
done < <([[ ! -f $kept/began-$2 ]] || find . -type f -name '*[MR]' -newer "$kept/began-$2" -printf '%s %p\n' | sort -n) |
  tar --create --blocking-factor=1 --file /entries.tar --files-from=-
