#!/bin/bash
# Repairs the project's wheels and installs them, so that the suites run on the bytes that are shipped.
# shellcheck source-path=SCRIPTDIR source=wheel.sh
. /run/envgen/scripts/wheel.sh
echo "envgen: project wheel"
repair_wheels
((${#wheels[@]})) || fail "the build has made no wheel: write it to \$PREFIX/wheels"

export LC_ALL=C.UTF-8 SOURCE_DATE_EPOCH=315532800 PYTHONHASHSEED=0 PYTHONDONTWRITEBYTECODE=1
pip=("$_venv/bin/python" -m pip --isolated install --quiet --no-compile --no-index --no-cache-dir --disable-pip-version-check)
"${pip[@]}" --force-reinstall --no-deps "${wheels[@]}"
# This fails if they require what is not there.
"${pip[@]}" "${wheels[@]}"

for site in "$_venv"/lib/python3*/site-packages; do
  cp "$_scripts/installed_first.py" "$site/envgen_installed_first.py"
  names=$(for wheel in "${wheels[@]}"; do unzip -Z1 "$wheel"; done | sed -nE 's|^(\w+)[/.].*|\1|p' | sort -u | xargs)
  echo "import envgen_installed_first; envgen_installed_first.prefer('$names')" >"$site/envgen-installed-first.pth"
done
"$_venv/bin/python" -W ignore "$_scripts/bytecode.py" "$_venv/lib"
