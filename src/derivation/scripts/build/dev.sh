#!/bin/bash
# dev.sh [VIEW PREFIX]...: makes the packages of `dev` known to the compilers, and to the loader.
set -euo pipefail
umask 022
bash /run/envgen/scripts/toolchain.sh
bash /run/envgen/scripts/views.sh "$@"

# This is for what has no run path, such as dlopen from Python. It sorts last, so the system's programs keep their libraries.
tr : '\n' <<<"${LPATH:-}" >/etc/ld.so.conf.d/zz-envgen.conf
# A process has one libstdc++. Where conda's is there, which is the newer, every process gets that.
for folder in /opt/envgen/{conda,compiler}/exposed/lib; do
  [[ ! -d $folder ]] || echo "$folder" >>/etc/ld.so.conf.d/00-envgen.conf
done
ldconfig -X
rm -f /var/cache/ldconfig/aux-cache
