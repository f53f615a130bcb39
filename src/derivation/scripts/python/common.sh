# shellcheck shell=bash
# Lets pip install from the downloaded wheels. Sets $names to all of them.
set -euo pipefail
umask 022
export LC_ALL=C.UTF-8 TZ=UTC SOURCE_DATE_EPOCH=315532800 PYTHONHASHSEED=0 PYTHONDONTWRITEBYTECODE=1 PIP_CONFIG_FILE=/dev/null
unset PYTHONHOME

wheels=/tmp/envgen-wheels names=()
rm -rf "$wheels"
mkdir "$wheels"
trap 'rm -rf "$wheels"' EXIT
# pip reads a wheel's tags from its name.
while read -r digest name file; do
  ln -s "/run/envgen/downloads/$digest" "$wheels/$file"
  names+=("$name")
done </run/envgen/steps/wheels

# pip_install HOME ARGUMENT...
pip_install() {
  local pip=("$wheels"/pip-*.whl)
  "$1/bin/python" "${pip[0]}/pip" --isolated install --no-index --find-links "$wheels" --no-cache-dir \
    --no-compile --disable-pip-version-check --quiet "${@:2}"
  "$1/bin/python" -W ignore /run/envgen/scripts/bytecode.py "$1/lib"
}
