#!/bin/bash
# Adds the user that an editor works as. The editor gives it the IDs of whoever owns the files.
set -euo pipefail
own=/var/lib/envgen/run

# A base image may have a user with this ID, which would keep the editor from changing ours to it.
sed -i '/^[^:]*:[^:]*:1000:/d' /etc/passwd /etc/group
echo 'envgen:x:1000:1000::/home/envgen:/bin/bash' >>/etc/passwd
echo 'envgen:x:1000:' >>/etc/group
install -d -o 1000 -g 1000 /home/envgen
install -d -m 777 /src /build /opt/project
ln -s "$own/0" /run/envgen
ln -s "$own/compile-commands.sh" /usr/local/bin/compile-commands
# clangd looks in each folder above a file, so none of the user's needs to have it.
ln -s /build/clangd/compile_commands.json /compile_commands.json
