#!/bin/bash
# Installing repeats the arguments: a makefile that misses one may rebuild with its defaults.
make --jobs "$JOBS" PREFIX="$PREFIX" prefix="$PREFIX" "$@"
[[ -z $ENVGEN_INSTALL ]] || make PREFIX="$PREFIX" prefix="$PREFIX" "$@" install
