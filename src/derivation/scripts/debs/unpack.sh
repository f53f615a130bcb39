#!/bin/sh
# Unpacks the base's .deb files into /rootfs with busybox alone: just enough for the real dpkg to start.
set -eu
umask 022

mkdir -p /rootfs/usr/bin /rootfs/usr/sbin /rootfs/usr/lib
cd /rootfs
for folder in bin sbin lib; do ln -s "usr/$folder" "$folder"; done

grep . /run/envgen/downloads/order | while read -r digest; do
  deb=/run/envgen/downloads/$digest
  member=$(ar t "$deb" | grep '^data\.tar')
  case $member in
    *.xz) ar p "$deb" "$member" | xzcat ;;
    *.gz) ar p "$deb" "$member" | zcat ;;
    *) ar p "$deb" "$member" ;;
  esac | tar -x
done

if [ -d lib64 ] && [ ! -L lib64 ]; then
  mkdir -p usr/lib64
  mv lib64/* usr/lib64/
  rmdir lib64
  ln -s usr/lib64 lib64
fi
# Maintainer scripts call awk before update-alternatives has provided it.
ln -s mawk usr/bin/awk
# dpkg is told to leave these out, so it would never replace or remove them.
rm -rf usr/share/doc usr/share/info usr/share/locale usr/share/man
