#!/bin/bash
# Lets the runtime image find the project's libraries, and gives it a user.
set -euo pipefail
umask 022
echo /opt/project/lib >/etc/ld.so.conf.d/envgen.conf
ldconfig
rm -f /var/cache/ldconfig/aux-cache
echo 'envgen:x:1000:1000::/home/envgen:/bin/bash' >>/etc/passwd
echo 'envgen:x:1000:' >>/etc/group
install -d -o 1000 -g 1000 /home/envgen
