#!/bin/bash
# Loads every binary of the artifacts where there is nothing but the base.
# shellcheck source-path=SCRIPTDIR source=common.sh
. /run/envgen/scripts/common.sh
echo "envgen: project load"
cp --archive /bundle/artifacts /artifacts
export LD_LIBRARY_PATH=/bundle/system

while IFS= read -r -d '' file; do
  report=$(ldd -r "$file" 2>&1) || true
  while read -r name problem; do
    is_of_other_wheel "$name" || fail "${file#/bundle/*/} does not load on the bare base: $name $problem"
  done < <(grep 'not found' <<<"$report")
  # A plugin, such as a Python module, takes symbols from the program that loads it.
  if [[ $file == *.so* && $file != *[\ :]* && $report != *@(undefined symbol|not found)* ]]; then
    LD_PRELOAD=$file /bin/true || fail "${file#/bundle/*/} fails when it is loaded on the bare base"
  fi
done < <(binaries /bundle/artifacts && binaries /bundle/wheels)
