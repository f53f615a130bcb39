#!/bin/bash
# Runs the arguments with the variables that come on stdin, each ended by a NUL, up to an empty one.
# When stdin ends, envgen is gone. The command is then killed, and with this first process the container ends.
set -eu
while IFS= read -r -d '' _secret || exit; [[ -n $_secret ]]; do export "${_secret?}"; done
"$@" </dev/null &
_command=$!
{ read -r || kill -KILL "$_command"; } <&0 &>/dev/null &
wait "$_command"
