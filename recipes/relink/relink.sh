#!/bin/bash
# Vendors expect LD_LIBRARY_PATH. Changes only the libraries in $PREFIX/lib that cannot do without it, and adds the
# names that a linker looks for. An argument names a library that needs a run path for what it loads with dlopen.
set -euo pipefail
cd "$PREFIX/lib"
for library in *.so.*; do
  [[ -e ${library%%.so.*}.so ]] || ln -s "$library" "${library%%.so.*}.so"
  [[ ! -L $library ]] || continue
  if [[ " $* " == *" ${library%%.so.*}.so "* || $(ldd "./$library" 2>&1 || true) == *'=> not found'* ]]; then
    patchelf --set-rpath "\$ORIGIN:$LD_RUN_PATH" "$library"
  fi
done
