#!/bin/bash
# wrap.sh PROGRAM HOME: puts nvcc.sh in front of NVIDIA's nvcc, as $PREFIX/bin/nvcc. nvcc takes HOME for its toolkit.
set -euo pipefail
mkdir -p "$PREFIX/libexec"
"gcc-$GCC_VERSION" -O2 -shared -fPIC "$PKG_FILES/same-pid.c" -o "$PREFIX/libexec/same-pid.so"
sed "s|@PREFIX@|$PREFIX|; s|@NAME@|$2/bin/nvcc|; s|@PROGRAM@|$1|" "$PKG_FILES/nvcc.sh" >nvcc
install nvcc "$PREFIX/bin/nvcc"
