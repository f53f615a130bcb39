# shellcheck shell=bash
# Building in the kept folders. The envgen that has started this container looks after the files there, when it is asked.
_own=/var/lib/envgen/run _kept=/run/kept _requests=/run/requests
# shellcheck source-path=SCRIPTDIR source=../build/stamp.sh
. "$_own/0/scripts/stamp.sh"
exec {_idle}<> <(:)

# ask WORD...: sets $_answer, and fails if that is an error, which envgen shows.
ask() {
  local id=$BASHPID-$EPOCHREALTIME began=$SECONDS
  echo "$id $*" >"$_requests/question"
  until [[ -f $_requests/$id ]]; do
    if ((SECONDS - began > 600)) || { [[ -f $_requests/question ]] && ((SECONDS - began > 10)); }; then
      echo "error: the envgen that started this container has ended" >&2
      return 1
    fi
    read -rt 0.002 -u "$_idle" || true
  done
  read -r _answer <"$_requests/$id"
  [[ $_answer != error ]]
}

take_turn() {
  exec {_lock}>"$_kept/lock"
  if ! flock --nonblock "$_lock"; then
    echo "envgen: waiting for the container $(<"$_kept/holder"), which builds or tests in the kept folder"
    flock "$_lock"
  fi
  echo "$HOSTNAME" >"$_kept/holder"
}

# What a build has written outside the kept folders, such as an installed wheel, goes from container to container.
save_rest() {
  find / -xdev \( -path /opt/envgen -o -path /run -o -path /tmp \) -prune \
    -o -cnewer /run/began \( -type f -o -type l \) -print0 | tar --create --null --files-from=- --absolute-names --file "$_kept/state/rest.tar"
}
restore_rest() {
  [[ ! -f $_kept/state/rest.tar ]] || tar --extract --absolute-names --no-same-owner --file "$_kept/state/rest.tar"
}

# build release|debug [WORD]: with the word `always`, even if nothing has changed. It must be this shell's turn.
build() {
  local status=0
  ask sync "$@" || return
  stamp /run/began
  restore_rest
  [[ $_answer == stale ]] || return 0
  # On a signal, make and Ninja delete what they have half written. After any other sudden end, this file stays.
  : >"$_kept/unfinished"
  bash "$_own/steps.sh" "$1" {_lock}>&- && save_rest || status=$?
  ask ended "$status" && rm "$_kept/unfinished" && return "$status"
}
