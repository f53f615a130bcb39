#!/bin/bash
# Copies ccache and its libraries to /ccache.
set -euo pipefail
mkdir /ccache
ldd /usr/bin/ccache | sed -n 's/.* => \(.*\) (.*/\1/p' | xargs cp --target-directory=/ccache /usr/bin/ccache
