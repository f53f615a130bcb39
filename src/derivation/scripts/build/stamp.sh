# shellcheck shell=bash

# stamp FILE: whatever is written after this is newer than the file. Files' times advance in ticks of some milliseconds.
stamp() {
  : >"$1" || return
  until [[ $1.tick -nt $1 ]]; do : >"$1.tick" || return; done
}
