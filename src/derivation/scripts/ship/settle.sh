#!/bin/bash
# Lets the runtime image find its libraries, and gives it a user.
set -euo pipefail
umask 022
ldconfig -X
rm -f /var/cache/ldconfig/aux-cache

# evict FILE SHADOW: removes the user or the group that has envgen's name or number, as `ubuntu` has in Ubuntu's images.
evict() {
  local name file
  sed -nE '/^envgen:|^[^:]*:[^:]*:1000:/ s/:.*//p' "$1" | while read -r name; do
    for file in "$@"; do [[ ! -f $file ]] || sed -i "/^${name//./\\.}:/d" "$file"; done
  done
}
evict /etc/passwd /etc/shadow
evict /etc/group /etc/gshadow
echo 'envgen:x:1000:1000::/home/envgen:/bin/bash' >>/etc/passwd
echo 'envgen:x:1000:' >>/etc/group
install -d -o 1000 -g 1000 /home/envgen
