#!/bin/bash
# The command `compile` of a shell.
# shellcheck source-path=SCRIPTDIR source=kept.sh
. /var/lib/envgen/run/kept.sh
case $* in
  '') profile=release ;;
  --debug) profile=debug ;;
  *) echo "usage: compile [--debug]" >&2 && exit 2 ;;
esac
trap : INT TERM
take_turn
build "$profile" always
