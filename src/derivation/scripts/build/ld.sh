#!/bin/bash
# Stands in for the linker that it is named after, and gives it the packages in $LPATH as if they were in /usr/lib.
# Every compiler comes here through $COMPILER_PATH, by whatever path it was started, and only when it links.

# Sets $linker to the one that the caller would have taken.
find_linker() {
  local name=${0##*/} folders caller
  # GCC asks for this name before any linker of its own.
  if [[ $name == real-ld ]]; then
    name=ld
    [[ ! ${COLLECT_GCC_OPTIONS:-} =~ .*\'-fuse-ld=([a-z0-9.-]+)\' ]] || name=ld.${BASH_REMATCH[1]}
  fi
  IFS=: read -ra folders <<<"${COMPILER_PATH:-}"
  local candidates=("${folders[@]/%//$name}")
  # GCC has added its own folders to that variable. Clang looks beside itself.
  if [[ ! -v COLLECT_GCC ]] && caller=$(readlink "/proc/$PPID/exe") && [[ ${caller##*/} == clang* ]]; then
    candidates+=("${caller%/*}"/{"$HOSTTYPE"-*linux-gnu-,}"$name")
  fi
  IFS=: read -ra folders <<<"${PATH:-}:/usr/bin"
  for linker in "${candidates[@]}" "${folders[@]/%//$name}"; do
    if [[ -f $linker && -x $linker && ! $linker -ef $0 ]]; then return; fi
  done
  echo "error: $name is not installed: add its package to [apt] build" >&2
  exit 127
}

# Sets $output, $run_path to the link's own, and $is_dynamic if the loader will read one. A static program crashes on it.
# Sets $searched to the build's own folders among those of -L.
read_arguments() {
  local word previous='' words
  for word; do
    case $previous in
      -rpath | --rpath | -R) run_path+=:$word ;;
      -o) output=$word ;;
    esac
    case $word in
      -rpath=* | --rpath=*) run_path+=:${word#*=} ;;
      -L/usr/* | -L/lib* | -L/opt/*) ;;
      -L?*) searched+=:${word#-L} ;;
      --sysroot=/?*) has_sysroot=yes ;;
      -R?*) run_path+=:${word#-R} ;;
      -shared | --shared | -Bshareable | -dynamic-linker* | --dynamic-linker*) is_dynamic=yes ;;
      @*)
        mapfile -d '' words < <(xargs --no-run-if-empty --arg-file="${word#@}" printf '%s\0' 2>/dev/null)
        read_arguments "${words[@]}"
        ;;
    esac
    previous=$word
  done
}

# find_hidden PACKAGE FOLDERS: sets $hidden to one of those that comes before the package, and has a namesake of a library of it.
find_hidden() {
  local folders library origin=.
  [[ $output != */* ]] || origin=${output%/*}
  IFS=: read -ra folders <<<"${2//\$\{ORIGIN\}/\$ORIGIN}"
  for hidden in "${folders[@]/#\$ORIGIN/$origin}"; do
    [[ ! $hidden -ef $1 ]] || return 1
    for library in ${hidden:+"$hidden"/*.so*}; do
      [[ ! -e $1/${library##*/} || $1/${library##*/} -ef $library ]] || return 0
    done
  done
  return 1
}

is_system_folder() {
  [[ $1 -ef /usr/lib || $1 -ef /usr/lib/$HOSTTYPE-linux-gnu || $1 == */sysroot/* ]]
}

find_linker
IFS=: read -ra packages <<<"${LPATH:-}"
output='' run_path='' searched='' is_dynamic='' has_sysroot='' first='' last='' own=0
read_arguments "$@"
[[ ${LD_RUN_PATH:-} != "${LPATH:-}" ]] || unset LD_RUN_PATH

if [[ -n $is_dynamic ]]; then
  # The linker itself reads this variable only if it gets no -rpath.
  [[ -n $run_path ]] || last=${LD_RUN_PATH:+:$LD_RUN_PATH}
  # Installing removes what the build system has put into the run path. The slash keeps these entries apart from that.
  for package in "${packages[@]}"; do
    if [[ $run_path != *: ]]; then
      # The build's own copy wins once it is installed, as one in /usr/local would.
      if [[ ${PREFIX:-} == /* ]] && find_hidden "$package" "$searched"; then last+=:$PREFIX/lib/; fi
      last+=:$package/
    elif ! find_hidden "$package" "$run_path"; then
      # CMake's part ends in a colon. Removing it from anywhere but the end leaves an empty entry: the current folder.
      first+=:$package/
    elif [[ $hidden == /opt/* || $hidden == /usr/* ]]; then
      [[ $first: == *:"${hidden%/}"/:* ]] || first+=:${hidden%/}/
      first+=:$package/
    fi
    # Otherwise the build has its own copy of that package, which must win after installing too.
  done
fi

# The link's own folders come first, and the system's last.
for word; do
  if [[ $word == -L?* ]] && is_system_folder "${word#-L}"; then break; fi
  ((++own))
done
# For the libraries that others load, the linker would look for the run path inside its sysroot.
loaded=${has_sysroot:+${run_path#:}${LPATH:+:$LPATH}}
exec "$linker" ${first:+-rpath "${first#:}"} "${@:1:own}" "${packages[@]/#/-L}" "${@:own+1}" ${last:+-rpath "${last#:}"} \
  ${loaded:+-rpath-link "$loaded"}
