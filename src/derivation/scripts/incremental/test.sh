#!/bin/bash
# test.sh COMMAND...: builds what has changed, and runs each of these command lines as if it had a container of its own.
# shellcheck source-path=SCRIPTDIR source=kept.sh
. /var/lib/envgen/run/kept.sh

# envgen tells the output of the build and of each command apart by these lines.
mark() { printf '\x1eenvgen %s\n' "$1"; }

run() {
  local command _answer=stale
  trap 'is_stopped=1' TERM
  take_turn
  for command; do
    [[ $_answer != stale ]] || build release || return
    [[ ! ${is_stopped:-} ]] && ask begin || return
    stamp /run/suite-began
    mark begins
    (eval "exec $command") {_lock}>&- {_idle}>&-
    status=$?
    # That is all but this process and the container's first.
    [[ ${is_stopped:-} ]] || kill -KILL -1 2>/dev/null
    mark "$status"
    find /tmp /var/tmp /dev/shm -mindepth 1 -delete 2>/dev/null
    [[ $HOME == / ]] || find "$HOME" -xdev -mindepth 1 -cnewer /run/suite-began -delete 2>/dev/null
    ask tidy || return
  done
}

# The container ends with this process, so it first lets all others clean up.
stop() {
  trap '' INT TERM
  kill -TERM -1
  for _ in {1..200}; do
    kill -0 -1 2>/dev/null || break
    sleep 0.05
  done
  exit 130
}

trap stop INT TERM
# Without job control, a command in the background would ignore SIGINT.
set -m
run "$@" &
set +m
wait $!
