#!/bin/bash
# install.sh HOME PREFIX: makes a virtual environment of the Python in PREFIX, from the downloaded wheels and nothing else.
set -euo pipefail
umask 022
export LC_ALL=C.UTF-8 TZ=UTC SOURCE_DATE_EPOCH=315532800 PYTHONHASHSEED=0 PYTHONDONTWRITEBYTECODE=1 PIP_CONFIG_FILE=/dev/null
unset PYTHONPATH PYTHONHOME

wheels=/tmp/envgen-wheels names=()
rm -rf "$wheels"
mkdir "$wheels"
# pip reads a wheel's tags from its name.
while read -r digest name file; do
  ln -s "/run/envgen/downloads/$digest" "$wheels/$file"
  names+=("$name")
done </run/envgen/steps/wheels

"$2/bin/python3" -m venv --clear --without-pip "$1"
pip=("$wheels"/pip-*.whl)
"$1/bin/python" "${pip[0]}/pip" --isolated install --no-index --find-links "$wheels" --no-compile --no-cache-dir \
  --disable-pip-version-check --quiet "${names[@]}"
# Some wheels hold files that are not meant to compile.
"$1/bin/python" -m compileall -qq "$1/lib" || true
rm -rf "$wheels"

# A package may load the wheels' libraries, which no .deb package owns.
grep -qxF '?' /var/lib/envgen/base-debs || echo '?' >>/var/lib/envgen/base-debs
