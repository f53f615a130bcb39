#!/bin/bash
# Unpacks and patches a package's source, then runs the arguments there. `compile` runs the recipe's steps.
ln -sfn /var/lib/envgen/run /run/envgen
export PREFIX=${PREFIX:?} BUILD_DIR=/tmp/envgen/build ENVGEN_INSTALL=1
# shellcheck source-path=SCRIPTDIR source=../build/common.sh
. /run/envgen/scripts/common.sh

mkdir -p "$PREFIX" "$BUILD_DIR" "$_scratch/source" /usr/local/bin
bash "$_scripts/toolchain.sh"
bash "$_scripts/views.sh" "${_views[@]}"
cd "$_scratch/source"
lay_out >&2
printf '#!/bin/bash\n. /run/envgen/scripts/common.sh\ncd %q\ncompile\n' "$PWD" >/usr/local/bin/compile
chmod +x /usr/local/bin/compile
cd -- "$_dir"
exec "$@"
