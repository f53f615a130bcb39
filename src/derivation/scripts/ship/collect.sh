#!/bin/bash
# Copies the installed project, and the files of packages that it loads, into /rootfs.
# shellcheck source-path=SCRIPTDIR source=common.sh
. /run/envgen/scripts/common.sh
echo "envgen: project runtime"
warn_if_empty
declare -A seen

# Keeps a file under its real path, and a link to it under the path that it was found by.
keep_file() {
  local real deb
  real=$(realpath "$1")
  if [[ $real == /opt/* ]]; then
    mkdir -p "/rootfs${real%/*}"
    [[ -e /rootfs$real ]] || cp --archive "$real" "/rootfs$real"
  else
    deb=$(owner "$real")
    [[ " ${_run_debs[*]} " == *" $deb "* && -n $deb ]] || fail "$1 is not part of a package: add ${deb:-what has it} to [apt] run"
  fi
  [[ $1 == /opt/* && ! -e /rootfs$1 && ! -L /rootfs$1 ]] || return 0
  mkdir -p "/rootfs${1%/*}"
  ln -s "$real" "/rootfs$1"
}

# check_capability FILE LIBRARY: the container must ask for the part of the driver that has this library.
check_capability() {
  local i
  for ((i = 0; i < ${#_withheld[@]}; i += 2)); do
    ! matches "$2" "${_withheld[i]}" || fail "$1 needs the driver's $2: set ${_withheld[i + 1]} under [runtime]"
  done
}

keep_loaded() {
  local file name path deb
  while IFS= read -r -d '' file; do
    while read -r name path; do
      if is_driver_library "$name"; then
        check_capability "$file" "$name"
        continue
      fi
      [[ -z ${seen[$path]:-} ]] || continue
      [[ -z $_with_python ]] || ! is_of_other_wheel "$name" || continue
      seen[$path]=1
      case $path in
        "$PREFIX"/* | /bundle/wheels/*) ;;
        /opt/envgen/*) keep_file "$path" ;;
        'not found') fail "$file needs $name, which is not found; 'envgen audit' says what has it" ;;
        *)
          deb=$(owner "$path")
          [[ -n $deb ]] || fail "$file loads $path, which is not installed: install it under \$PREFIX/lib"
          [[ " ${_run_debs[*]} " == *" $deb "* ]] || fail "$file needs $name: add $deb to [apt] run"
          ;;
      esac
    done < <(linked "$file")
  done < <(binaries "$1")
}

# keep PREFIX PATTERN
keep() {
  local file kept
  kept_files "$@"
  for file in "${kept[@]}"; do
    keep_file "$file"
    keep_loaded "$(realpath "$file")"
  done
}

# The packages under `run` of [conda] are kept whole, but for what only a compiler reads.
keep_conda() (
  cd /opt/envgen/conda
  mkdir -p "/rootfs$PWD"
  cat "${_run_conda[@]/#/share/envgen/files/}" |
    { grep -vE '^(include|man|lib/(cmake|pkgconfig)|share/(cmake|doc|info|man|pkgconfig))/|\.a$' || true; } |
    tar --create --ignore-failed-read --warning=none --no-recursion --verbatim-files-from --files-from=- exposed/activate |
    tar --extract --directory="/rootfs$PWD"
)

mkdir -p /rootfs/{opt,etc/ld.so.conf.d}
cp --archive "$PREFIX" /rootfs/opt
cp /etc/ld.so.conf.d/*envgen.conf /rootfs/etc/ld.so.conf.d
((${#_run_conda[@]} == 0)) || keep_conda
copy_licenses /rootfs/usr/local/share/licenses
rm -rf /rootfs"$PREFIX"/{include,{lib,lib64,share}/{cmake,pkgconfig}}
find "/rootfs$PREFIX" ! -type d \( -name '*.a' -o -name '*.la' -o -name '*.h' -o -name '*.hpp' -o -name '*.whl' \) -delete
keep_loaded "$PREFIX"
[[ -z $_with_python ]] || keep_loaded /bundle/wheels
for folder in "${_modules[@]}"; do
  [[ -d $folder ]] || continue
  mkdir -p "/rootfs$folder"
  cp --archive --update "$folder/." "/rootfs$folder"
  keep_loaded "$folder"
done
while IFS= read -r -d '' link; do
  [[ ! -e $link ]] || keep "$PREFIX" "$(readlink "$link")"
done < <(find "/rootfs$PREFIX" -type l -lname '/opt/envgen/*' -print0)
# Backwards, so that a package is looked at after all that could load it.
for ((i = ${#_keep[@]} - 2; i >= 0; i -= 2)); do
  [[ ! -d /rootfs${_keep[i]} ]] || keep "${_keep[@]:i:2}"
done
# What `dev` exposes of the files that were kept.
for link in /opt/envgen/{conda,compiler}/exposed/{bin,lib}/*; do
  [[ ! -L $link || ! -e /rootfs$(realpath "$link") ]] || keep_file "$link"
done
