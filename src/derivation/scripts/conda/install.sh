#!/bin/bash
# Installs the downloaded conda packages into the prefix given as the argument. Nothing of micromamba's own stays.
set -euo pipefail
shopt -s nullglob
umask 022
export LC_ALL=C.UTF-8 TZ=UTC SOURCE_DATE_EPOCH=315532800 PYTHONHASHSEED=0 PYTHONDONTWRITEBYTECODE=1
prefix=$1 work=/tmp/envgen-conda downloads=/run/envgen/downloads
_installer='' _packages=() _asked=() _is_linked=''
# shellcheck source=/dev/null
. /run/envgen/steps/inputs.sh

micromamba() { HOME=$work "$work/bin/micromamba" --no-rc --root-prefix "$work" "$@"; }

install_packages() {
  local i
  mkdir -p "$work/files"
  tar --extract --bzip2 --file "$downloads/$_installer" --directory "$work" bin/micromamba
  echo @EXPLICIT >"$work/list"
  for ((i = 0; i < ${#_packages[@]}; i += 2)); do
    ln -s "$downloads/${_packages[i]}" "$work/files/${_packages[i + 1]}"
    echo "file://$work/files/${_packages[i + 1]}" >>"$work/list"
  done
  micromamba create --yes --quiet --offline --no-pyc --prefix "$prefix" --file "$work/list"
}

# Keeps each package's licences, and a list of its files.
describe_packages() {
  local record name texts
  mkdir -p "$prefix"/share/{envgen/files,licenses}
  for record in "$prefix"/conda-meta/*.json; do
    name=${record##*/} name=${name%-*-*}
    sed -nE '/^    "files": \[$/,/^    \]/ s/^ {8}"(.*)",?$/\1/p' "$record" >"$prefix/share/envgen/files/$name"
    texts=$(sed -nE 's/^ {4}"extracted_package_dir": "(.*)",?$/\1/p' "$record")/info/licenses
    if [[ -d $texts ]]; then
      mkdir -p "$prefix/share/licenses/$name"
      cp --recursive --dereference --no-preserve=mode "$texts/." "$prefix/share/licenses/$name"
    fi
  done
}

# Only these programs come before the system's, and only these libraries in every process.
expose() {
  local name file
  mkdir -p "$prefix"/exposed/{bin,lib}
  for name in "${_asked[@]}"; do
    while IFS= read -r file; do
      [[ $file != bin/* || $file == bin/*/* ]] || ln -sf "../../$file" "$prefix/exposed/bin"
    done <"$prefix/share/envgen/files/$name"
  done
  for file in lib/{libstdc++.so.6,libgcc_s.so.1}; do
    [[ ! -e $prefix/$file ]] || ln -s "../../$file" "$prefix/exposed/lib"
  done
}

# Writes what the activation scripts set as a script that can be sourced or run. A variable that is set stays as it is.
note_activation() {
  local line
  {
    echo '#!/bin/bash'
    while IFS= read -r -d '' line; do
      case ${line%%=*} in
        _ | CONDA_BACKUP_* | CONDA_DEFAULT_ENV | CONDA_PR* | CONDA_SHLVL | HOME | LC_ALL | MAMBA_* | OLDPWD | PATH | PWD | SHLVL) ;;
        *) printf '[[ -v %q ]] || export %q\n' "${line%%=*}" "$line" ;;
      esac
    done < <(env --ignore-environment PATH="$PATH" HOME="$work" "$work/bin/micromamba" --no-rc --root-prefix "$work" \
      run --prefix "$prefix" bash -c "env --null >$work/variables" >&2 && sort --zero-terminated "$work/variables")
    # shellcheck disable=SC2016 # That script expands it.
    echo 'if [[ $0 == "${BASH_SOURCE[0]}" ]]; then exec "$@"; fi'
  } >"$prefix/exposed/activate"
  [[ -s $work/variables ]]
  chmod 755 "$prefix/exposed/activate"
}

# Bytecode that goes by the time of its source would be written again by whatever imports it first.
compile_modules() {
  [[ -x $prefix/bin/python3 ]] || return 0
  find "$prefix" -name '*.pyc' -path '*/__pycache__/*' -delete
  "$prefix/bin/python3" -W ignore /run/envgen/scripts/bytecode.py "$prefix"/lib/python3.*[0-9t]
}

echo "envgen: installing $((${#_packages[@]} / 2)) conda packages in $prefix"
rm -rf "$prefix" "$work"
install_packages
describe_packages
expose
[[ -z $_is_linked ]] || note_activation
compile_modules
# The second has a linker that Python's extensions would get in place of the compiler's own.
rm -rf "$work" "$prefix"/{conda-meta,compiler_compat/ld,share/python_compiler_compat/ld}
