#!/bin/bash
[[ -f configure ]] || autoreconf --force --install
bash ./configure --prefix="$PREFIX" --libdir="$PREFIX/lib" "$@"
make --jobs "$JOBS"
[[ -z $ENVGEN_INSTALL ]] || make install
