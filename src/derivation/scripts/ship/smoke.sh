#!/bin/bash
# Loads every binary of the artifacts where there is nothing but the base, then runs the image's own smoke test.
# shellcheck source-path=SCRIPTDIR source=common.sh
. /run/envgen/scripts/common.sh
echo "envgen: project smoke"
cp --archive /bundle/artifacts /artifacts
export LD_LIBRARY_PATH=/bundle/system

while IFS= read -r -d '' file; do
  report=$(ldd -r "$file" 2>&1) || true
  [[ $report != *'not found'* ]] || fail "${file#/bundle/*/} does not load on the bare base: $(grep 'not found' <<<"$report")"
  # A plugin, such as a Python module, takes symbols from the program that loads it.
  if [[ $file == *.so* && $file != *[\ :]* && $report != *'undefined symbol'* ]]; then
    LD_PRELOAD=$file /bin/true || fail "${file#/bundle/*/} fails when it is loaded on the bare base"
  fi
done < <(binaries /bundle/artifacts && binaries /bundle/wheels)

cd /bundle/artifacts
unset LC_ALL
export LANG=C.UTF-8
[[ ! -f $_steps/smoke.sh ]] || bash -euo pipefail "$_steps/smoke.sh"
