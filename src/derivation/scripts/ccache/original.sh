#!/bin/bash -p
# What ccache runs a compiler with: under the name, and with the libraries, that it was started with.
echo >>/tmp/envgen/compiled
# nvcc may find a ccache of the project's in place of the host compiler.
(CCACHE_DISABLE=1 LD_LIBRARY_PATH=$ENVGEN_LIBRARY_PATH exec -a "$ENVGEN_COMPILER_NAME" "$@") || exit
# nvcc writes `a.o : a.cu`. An old ccache then takes the object for an input, and a new one drops the space on a hit.
[[ $ENVGEN_COMPILER != *nvcc || ! -f $ENVGEN_DEPFILE ]] || sed -i '1s/ : /: /' -- "$ENVGEN_DEPFILE"
