#!/bin/bash
# enter.sh built|as-is COMMAND...: a shell in the kept folders. A build that fails is a reason for one.
# shellcheck source-path=SCRIPTDIR source=kept.sh
. /var/lib/envgen/run/kept.sh
(
  trap : INT TERM
  take_turn
  if [[ $1 == built ]]; then build release >&2; else restore_rest; fi
  ask enter
)
exec {_idle}>&-
exec "${@:2}"
