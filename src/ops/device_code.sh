#!/bin/bash
# Puts the device code of the project's own files into $ENVGEN_OUTPUTS, under their paths.
set -euo pipefail
mkdir -p "$ENVGEN_OUTPUTS" /tmp/wheels
[[ ! -d /opt/project/wheels ]] || find /opt/project/wheels -name '*.whl' -exec unzip -qo {} -x '*.libs/*' -d /tmp/wheels \; 2>/dev/null

files() { find /src /build /opt/project /tmp/wheels \( -name meson-private -o -path '*/CMakeFiles/*/CompilerId*' \) -prune -o -type f "$@" -print0 2>/dev/null || true; }

# Reads the names of files, and fails if none has any.
extract() {
  local file status=1
  while IFS= read -r -d '' file; do
    mkdir -p "$ENVGEN_OUTPUTS${file%/*}"
    objcopy --output-target=binary --only-section={.nv_fatbin,__nv_relfatbin} "$file" "$ENVGEN_OUTPUTS$file" 2>/dev/null || continue
    [[ ! -s $ENVGEN_OUTPUTS$file ]] || status=0
  done < <(xargs -0r grep -laZE 'nv_(rel)?fatbin' || true)
  return "$status"
}

# What is linked also has the code of static libraries, so objects tell more.
files -name '*.o' | extract || files \( -name '*.so*' -o -perm -u+x \) | extract || true
# Kernels that a program loads for itself.
files \( -name '*.fatbin' -o -name '*.ptx' -o -name '*.cubin' \) -size +0 | xargs -0r cp --parents --target-directory="$ENVGEN_OUTPUTS"
