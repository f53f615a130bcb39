#!/bin/bash
# Runs NVIDIA's nvcc so that the same command gives the same bytes, and so that device code can be linked from packages.

# The command's files tell it from others. Its flags and numbers may hold a job count.
files=()
for word; do [[ $word == -* || $word != *[!0-9]* ]] || files+=("$word"); done
read -r sum _ < <(cksum <<<"$PWD ${files[*]}")
# No real process has an id this large.
export ENVGEN_NVCC_PID=$((sum % 2 ** 30 + 2 ** 30)) LD_PRELOAD=${LD_PRELOAD:+$LD_PRELOAD:}@PREFIX@/libexec/same-pid.so
export LIBRARIES=${LIBRARIES:-}${LPATH:+ -L${LPATH//:/ -L}}
exec -a @NAME@ @PROGRAM@ "$@"
