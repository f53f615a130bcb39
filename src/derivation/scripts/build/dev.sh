#!/bin/bash
# Makes the packages of `dev` known to the compilers, and to the loader.
set -euo pipefail
umask 022
bash /run/envgen/scripts/toolchain.sh

# This is for what has no run path, such as dlopen from Python. It sorts last, so the system's programs keep their libraries.
tr : '\n' <<<"${LPATH:-}" >/etc/ld.so.conf.d/zz-envgen.conf
ldconfig -X
rm -f /var/cache/ldconfig/aux-cache
