#!/bin/bash -p
# What ccache runs a compiler with: under the name, and with the libraries, that it was started with.
LD_LIBRARY_PATH=$ENVGEN_LIBRARY_PATH exec -a "$ENVGEN_COMPILER_NAME" "$@"
