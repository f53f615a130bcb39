#!/bin/bash
# Stands in for the linker that it is named after, and gives it the packages in $LPATH as if they were in /usr/lib.
# Every compiler comes here through $COMPILER_PATH, by whatever path it was started, and only when it links.

# Sets $linker to the one that the caller would have taken.
find_linker() {
  local name=${0##*/} folders caller
  # GCC asks for this name before any linker of its own.
  if [[ $name == real-ld ]]; then
    name=ld
    [[ ! ${COLLECT_GCC_OPTIONS:-} =~ .*\'-fuse-ld=([a-z]+)\' ]] || name=ld.${BASH_REMATCH[1]}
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

# Sets $run_path to the link's own, and $is_dynamic if the loader will read it. A static program crashes on one.
read_arguments() {
  local word previous='' words
  for word; do
    case $previous in -rpath | --rpath | -R) run_path+=:$word ;; esac
    case $word in
      -rpath=* | --rpath=*) run_path+=:${word#*=} ;;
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

# Whether a package's folder has a namesake of a library in the link's own run path.
hides_library() {
  local folders folder library
  IFS=: read -ra folders <<<"$run_path"
  for folder in "${folders[@]}"; do
    [[ -n $folder && ! $folder -ef $1 ]] || continue
    for library in "$folder"/*.so*; do [[ ! -e $1/${library##*/} ]] || return 0; done
  done
  return 1
}

find_linker
IFS=: read -ra packages <<<"${LPATH:-}"
run_path='' is_dynamic='' first='' last='' own=0
read_arguments "$@"

if [[ -n $is_dynamic ]]; then
  # The linker itself reads this variable only if it gets no -rpath.
  [[ -n $run_path || ${LD_RUN_PATH:-} == "${LPATH:-}" ]] || last=${LD_RUN_PATH:+:$LD_RUN_PATH}
  # Installing removes what the build system has put into the run path. The slash keeps these entries apart from that.
  for package in "${packages[@]}"; do
    # CMake's part ends in a colon. Removing it from anywhere but the end leaves an empty entry: the current folder.
    if [[ $run_path == *: ]] && ! hides_library "$package"; then first+=:$package/; else last+=:$package/; fi
  done
fi

# The link's own folders come first, and the system's last.
for word; do
  case $word in -L*/lib/gcc/* | -L/usr/lib | -L/usr/lib/*-linux-gnu | -L/lib/*-linux-gnu) break ;; esac
  ((++own))
done
exec "$linker" ${first:+-rpath "${first#:}"} "${@:1:own}" "${packages[@]/#/-L}" "${@:own+1}" ${last:+-rpath "${last#:}"}
