#!/bin/bash
# A makefile need not have the target. Any other failure counts.
if said=$(make --dry-run PREFIX="$PREFIX" prefix="$PREFIX" "$@" install 2>&1) ||
  [[ $said != *"make: *** No rule to make target 'install'."* ]]; then
  make PREFIX="$PREFIX" prefix="$PREFIX" "$@" install
fi
