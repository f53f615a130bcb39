#!/bin/bash
# Installs cuda-gdb with what it loads, and with the Python that some of its builds have. Nothing else may find those.
set -euo pipefail
shopt -s nullglob
home=$PREFIX/libexec/gdb
mkdir -p "$home"/{bin,lib,share}
mv bin/cuda-gdb* "$home/bin"
mv -t "$home/lib" lib/lib{gmp,ncursesw,tinfo,tinfow,python3*}.so.* lib/python3.*[0-9]
[[ ! -d share/gdb ]] || mv share/gdb "$home/share"
rm -rf "$home"/lib/python3*/{lib-dynload/*,config-*}

printf '#!/bin/sh\nPYTHONHOME=%s exec %s --data-directory %s "$@"\n' "$home" "$home/bin/cuda-gdb" "$home/share/gdb" >cuda-gdb
install cuda-gdb "$PREFIX/bin"
ln -s "$home/bin/cuda-gdbserver" "$PREFIX/bin"
