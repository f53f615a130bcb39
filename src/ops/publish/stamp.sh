#!/bin/bash
# Adds $1 to the artifacts' BUILD-INFO.txt, as a release's archive has it, and then runs the project's command $2.
set -euo pipefail
cd /bundle/artifacts
printf %s "$1" >>BUILD-INFO.txt
sed -i "s/^[0-9a-f]*  BUILD-INFO[.]txt$/$(sha256sum BUILD-INFO.txt)/" SHA256SUMS
exec bash -euo pipefail -c "$2"
