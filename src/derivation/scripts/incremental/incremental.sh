#!/bin/bash
# Brings the kept /src up to date, touching only the files that differ, and runs the arguments.
# The engine leaves the kept folders out of the image, so copies of them go to /kept.
set -euo pipefail
export LC_ALL=C
known=/build/.envgen-files

if cd /run/envgen/files 2>/dev/null; then
  touch "$known"
  # A line is a digest, a mark for programs and links, and a path.
  {
    find . -type f ! -perm -u+x -exec sha256sum --zero --text {} +
    find . -type f -perm -u+x -exec sha256sum --zero --binary {} +
    find . -type l -print0 | while IFS= read -r -d '' link; do printf '%.64s @%s\0' "$(readlink "$link" | sha256sum)" "$link"; done
  } | sort -z >/tmp/files
  comm -z -23 "$known" /tmp/files | cut -z -c 67- | (cd /src && xargs -0r rm -f --)
  comm -z -13 "$known" /tmp/files | cut -z -c 67- | xargs -0r cp --no-dereference --parents --remove-destination --target-directory=/src --
  mv /tmp/files "$known"
fi
"$@"
mkdir /kept
cp --archive /src /build /kept
