#!/bin/bash
# Runs the image's own smoke test among the artifacts.
set -euo pipefail
echo "envgen: project smoke"
cd /bundle/artifacts
LD_LIBRARY_PATH=/bundle/system LANG=C.UTF-8 TZ=UTC PREFIX=/opt/project bash -euo pipefail /run/envgen/steps/smoke.sh
