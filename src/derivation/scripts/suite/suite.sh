#!/bin/bash
# envgen-suite NAME [ARGUMENT...]: runs one suite of this image.
set -euo pipefail
shopt -s globstar nullglob
export LC_ALL=C.UTF-8 TZ=UTC

_suite=/usr/local/lib/envgen/${1:?usage: envgen-suite NAME [ARGUMENT...]}
shift
_folder=/ _timeout=0 _outputs=()
# shellcheck source=/dev/null
. "$_suite/inputs.sh"

_command=("$_suite/run.sh")
# Arguments go to the end of the last command, unless the script places them itself.
if (($#)) && ! grep -qE '\$\{?@' "$_suite/run.sh"; then
  _script="$(<"$_suite/run.sh") \"\$@\""
  # Only a comment can swallow a stray parenthesis.
  if ! bash -n <<<"$_script" 2>/dev/null || bash -n <<<"$_script )" 2>/dev/null; then
    echo "error: this suite does not end in a command: write \"\$@\" where its arguments belong" >&2
    exit 2
  fi
  _command=(-c "$_script" "$_suite/run.sh")
fi

# A ctest that finds no test must fail. Only CMake 3.26 and later read the variable.
export CTEST_NO_TESTS_ACTION=error
if _ctest=$(command -v ctest); then
  _wrappers=$(mktemp --directory)
  printf '#!/bin/bash\nexec %q --no-tests=error "$@"\n' "$_ctest" >"$_wrappers/ctest"
  chmod 755 "$_wrappers" "$_wrappers/ctest"
  PATH=$_wrappers:$PATH
fi

cd -- "$_folder"
# Each suite has its own data, so two may use one name.
[[ ! -d $_suite/data ]] || cp --archive "$_suite/data/." .
_status=0
timeout --kill-after 10 "$_timeout" bash -euo pipefail "${_command[@]}" "$@" || _status=$?
if ((_timeout && SECONDS >= _timeout && _status)); then echo "envgen: stopped after its timeout of $_timeout s" >&2; fi

if [[ -n ${ENVGEN_OUTPUTS:-} ]]; then
  mkdir -p "$ENVGEN_OUTPUTS"
  IFS=
  for pattern in "${_outputs[@]}"; do
    for path in ./$pattern; do
      [[ ! -e $path ]] || cp --recursive --dereference --parents "$path" "$ENVGEN_OUTPUTS"
    done
  done
fi
exit "$_status"
