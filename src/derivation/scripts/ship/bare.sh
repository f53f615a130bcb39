#!/bin/bash
# Copies into /rootfs what is left of a base image without all that its maker has added.
set -euo pipefail
umask 022
export LC_ALL=C
# shellcheck source-path=SCRIPTDIR source=../shared/dpkg.sh
. /run/envgen/scripts/dpkg.sh

mkdir -p /rootfs/{usr/{bin,lib,lib64,sbin},etc}
for folder in /{bin,lib,lib64,sbin}; do [[ ! -L $folder ]] || cp --no-dereference "$folder" /rootfs; done
{
  essential_debs | xargs dpkg-query --listfiles
  printf '%s\n' /etc/{group,nsswitch.conf,passwd,alternatives/{awk,which}} /usr/bin/{awk,which}
} | while IFS= read -r path; do
  [[ $path == /* && -e $path && ! -L /rootfs$path ]] || continue
  if [[ -d $path && ! -L $path ]]; then mkdir -p "/rootfs$path"; else printf '%s\0' ".$path"; fi
done | tar --create --directory=/ --null --files-from=- | tar --extract --directory=/rootfs
chmod 1777 /rootfs/tmp
ldconfig -r /rootfs
