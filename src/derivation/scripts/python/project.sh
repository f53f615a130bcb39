#!/bin/bash
# project.sh HOME: adds the project's wheels to a virtual environment, with the pinned wheels that they require or link.
# shellcheck source-path=SCRIPTDIR source=common.sh
. /run/envgen/scripts/common.sh
bundle=/run/envgen/bundle

mapfile -d '' own < <(find "$bundle/artifacts" -type f -name '*.whl' -print0 | sort -z)
mapfile -t linked <"$bundle/linked-wheels"
((${#own[@]} + ${#linked[@]} == 0)) || pip_install "$1" "${own[@]}" "${linked[@]}"
