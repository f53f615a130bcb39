#!/bin/bash
# install.sh HOME PREFIX: makes a virtual environment of the Python in PREFIX, from the downloaded wheels and nothing else.
# shellcheck source-path=SCRIPTDIR source=common.sh
. /run/envgen/scripts/common.sh
unset PYTHONPATH

"$2/bin/python3" -m venv --clear --without-pip "$1"
[[ ! -f /run/envgen/steps/requirements ]] || names=(--requirement /run/envgen/steps/requirements)
pip_install "$1" "${names[@]}"

# A package may load the wheels' libraries, which no .deb package owns.
grep -qxF '?' /var/lib/envgen/base-debs || echo '?' >>/var/lib/envgen/base-debs
