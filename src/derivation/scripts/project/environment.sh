# shellcheck shell=bash
# What the project is built with, in an image and in the kept folders.
export PREFIX=/opt/project BUILD_DIR=/build ENVGEN_INSTALL=
# shellcheck source-path=SCRIPTDIR source=../build/common.sh
. /run/envgen/scripts/common.sh

# A ccache that the project calls itself would start empty, and leave its entries and statistics in the image.
export CCACHE_DISABLE=1 CCACHE_DIR=$_scratch/unused
# Without this, `ccache --max-size` fails in version 3.
install -D -m 644 /dev/null "$CCACHE_DIR/ccache.conf"
