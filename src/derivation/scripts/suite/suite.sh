#!/bin/bash
# envgen-suite NAME [ARGUMENT...]: runs one suite of this image.
# envgen-suite --enter NAME COMMAND...: runs a command in its place.
set -euo pipefail
shopt -s globstar nullglob

_enter=
if [[ ${1:-} == --enter ]]; then
  _enter=1
  shift
fi
_suite=/usr/local/lib/envgen/${1:?usage: envgen-suite NAME [ARGUMENT...]}
shift

# Open MPI refuses root, and more ranks than the machine happens to have cores. The image and the suite can overrule these.
for _default in OMPI_ALLOW_RUN_AS_ROOT{,_CONFIRM}=1 PRTE_ALLOW_RUN_AS_ROOT{,_CONFIRM}=1 \
  OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe; do
  [[ -v ${_default%%=*} ]] || export "${_default?}"
done
# MPI and Gloo look the host name up. Without a network some engines give it no address, and buildah not even localhost.
for _host in localhost "$HOSTNAME"; do
  if [[ -w /etc ]] && ! getent --service=files hosts "$_host" >/dev/null; then echo "127.0.0.1 $_host" >>/etc/hosts || true; fi
done
ulimit -S -l hard
# No image holds the keys that these packages make when they are installed.
if [[ -w /etc/ssh && -x /usr/sbin/sshd ]]; then ssh-keygen -A >/dev/null; fi
if [[ -w /etc/ssl/private && -x /usr/sbin/make-ssl-cert ]]; then /usr/sbin/make-ssl-cert generate-default-snakeoil; fi

_folder=/ _timeout=0 _outputs=()
# shellcheck source=/dev/null
. "$_suite/inputs.sh"

_command=("$_suite/run.sh")
# Arguments go to the end of the last command, unless the script places them itself.
if [[ -z $_enter ]] && (($#)) && ! grep -qE '\$\{?@' "$_suite/run.sh"; then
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
# A suite gets only its own files and data. So no other suite's can change its result, and two may use one name.
[[ ! -d $_suite/files ]] || cp --archive "$_suite/files/." /src
[[ ! -d $_suite/data ]] || cp --archive "$_suite/data/." .
[[ -z $_enter ]] || exec "$@"
_status=0
timeout --kill-after 10 "$_timeout" bash -euo pipefail "${_command[@]}" "$@" || _status=$?
if ((_timeout && SECONDS >= _timeout && _status)); then echo "envgen: stopped after its timeout of $_timeout s" >&2; fi

if [[ -n ${ENVGEN_OUTPUTS:-} ]]; then
  mkdir -p "$ENVGEN_OUTPUTS"
  IFS=
  # Links are followed. One that leads nowhere or in a circle is left out, like all else that is not a file.
  for pattern in "${_outputs[@]}"; do
    for path in ./$pattern; do find -L "$path" -type f -print0 2>/dev/null || true; done
  done | sort -zu | xargs -0r cp --dereference --parents --target-directory="$ENVGEN_OUTPUTS"
  # Whoever fetches them may not be root.
  chmod --recursive u+rwX "$ENVGEN_OUTPUTS"
fi
exit "$_status"
