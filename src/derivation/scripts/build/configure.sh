#!/bin/bash
# configure.sh CONFIGURE CHANGED LOST [ARGUMENT...]: generates a `configure` that is out of date, and runs it.
set -euo pipefail

fail() {
  echo "error: $*" >&2
  exit 1
}

[[ -z $3 ]] || fail "$2 is patched, and generating its files again would undo the patch to $3: patch only the sources of both"
command -v autoreconf >/dev/null || fail "$2 is patched, so configure must be generated again: set system = \"autotools\" under [build]"
echo "envgen: $2 is patched, so configure is generated again"
(
  cd "$(dirname "$1")"
  rm configure
  # Some projects write their header's template by hand.
  grep -rqs --include='*.in' --include='*.hin' 'by autoheader' . || export AUTOHEADER=true
  autoreconf --force --install
)
exec bash "$1" "${@:4}"
