#!/bin/bash
# Runs the script of [system] or [runtime], and removes what the usual tools note about the time and the machine.
set -euo pipefail
umask 022
echo "envgen: running the script"
SOURCE_DATE_EPOCH=315532800 bash -euo pipefail /run/envgen/steps/script.sh
rm -f /var/log/{alternatives,dpkg,fontconfig}.log /var/cache/ldconfig/aux-cache /var/cache/debconf/*-old
