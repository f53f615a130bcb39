#!/bin/bash
# Makes the installed project, and each wheel in it, work from any folder. Leaves in /bundle the artifacts, the wheels
# unpacked, and the libraries that the machine which loads them must have.
# shellcheck source-path=SCRIPTDIR source=wheel.sh
. /run/envgen/scripts/wheel.sh
echo "envgen: project artifacts"
warn_if_empty
PATH=$PATH:/run/envgen/tools

repair_wheels
mkdir -p /bundle/wheels
for wheel in "${wheels[@]}"; do
  unpack_as_installed "$wheel" "/bundle/wheels/${wheel##*/}"
  note_system_libraries "/bundle/wheels/${wheel##*/}"
done
list_linked_wheels >/bundle/linked-wheels
relocate "$PREFIX" "$PREFIX/lib" "$PREFIX" "$PREFIX/share/licenses"
while read -r stub; do ln -sf "$stub" "/bundle/system/${stub##*/}.1"; done < <(driver_stubs "${_prefixes[@]}")
for link in /bundle/system/*; do cp --remove-destination "$(realpath "$link")" "$link"; done

cp --archive "$PREFIX" /bundle/artifacts
cd /bundle/artifacts
{
  sed -E 's|/opt/envgen/[0-9a-f]+-([[:alnum:]_+.~-]+)|<\1>|g; s|/opt/project|<prefix>|g' "$_steps/report.txt"
  dpkg-query --show --showformat 'deb: ${Package} ${Version}\n' libc6 libstdc++6 gcc cmake
} >BUILD-INFO.txt
sums=$(find . -type f -printf '%P\0' | sort -z | xargs -0 sha256sum --)
echo "$sums" >SHA256SUMS
