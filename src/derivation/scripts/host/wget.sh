#!/bin/bash
# wget -q -O FILE URL, for a machine that has neither wget nor curl yet.
set -euo pipefail
rm -f "$3"
if [[ -x /usr/lib/apt/apt-helper ]]; then
  exec /usr/lib/apt/apt-helper -qq -o APT::Sandbox::User=root download-file "$4" "$3"
fi

if [[ ! $4 =~ ^http://([^/:]+)(:([0-9]+))?(/.*)$ ]]; then
  echo "error: without curl, wget or apt, only an http:// mirror can be reached" >&2
  exit 1
fi
exec 3<>"/dev/tcp/${BASH_REMATCH[1]}/${BASH_REMATCH[3]:-80}"
printf 'GET %s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n' "${BASH_REMATCH[4]}" "${BASH_REMATCH[1]}${BASH_REMATCH[2]}" >&3
read -r _ status _ <&3
while read -r line <&3 && [[ $line != $'\r' ]]; do :; done
if [[ $status != 200 ]]; then
  echo "error: ${BASH_REMATCH[1]} answered $status" >&2
  exit 1
fi
cat <&3 >"$3"
