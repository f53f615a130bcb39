#!/bin/bash
# start.sh JOBS COMMAND...: readies a container that has the kept folders, and runs the command as their owner.
set -euo pipefail
shopt -s nullglob
own=/var/lib/envgen/run

ln -sfn "$own/0" /run/envgen
ln -s "$own/compile.sh" /usr/local/bin/compile
for suite in /usr/local/lib/envgen/*; do ln -s "/run/kept/suites/${suite##*/}" "$suite/files"; done
if [[ $1 ]]; then mkdir -p /run/secrets && echo "$1" >/run/secrets/jobs; fi
shift

# What is made there stays the user's. Like root in an image's build, the command can still write anywhere.
read -r user group < <(stat --format='%u %g' /run/kept)
((user != EUID)) || exec "$@"
echo "builder:x:$user:$group::$HOME:/bin/bash" >>/etc/passwd
rights=+dac_override,+fowner,+chown
exec setpriv --reuid="$user" --regid="$group" --clear-groups --inh-caps="$rights" --ambient-caps="$rights" "$@"
