#!/bin/sh
# Unpacks the base as for Debian, with an `ar` that also undoes zstd.
set -eu

mkdir /zstd
grep . /unpacker/order | while read -r digest; do
  ar p "/unpacker/$digest" data.tar.xz | xzcat | tar -x -C /zstd
done

ar() {
  case $1-${3:-} in
    p-*.zst) command ar "$@" | chroot /zstd /usr/bin/zstd --decompress --stdout ;;
    *) command ar "$@" ;;
  esac
}

# shellcheck source-path=SCRIPTDIR source=../debs/unpack.sh
. /run/envgen/scripts/unpack.sh
