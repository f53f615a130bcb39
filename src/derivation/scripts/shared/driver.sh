# shellcheck shell=bash
# What is known of the GPU driver, which comes from the machine that runs an image.
declare -a _driver_libraries
declare _driver_stubs
# shellcheck source=/dev/null
. /run/envgen/scripts/driver-facts.sh

# matches NAME PATTERN...
matches() {
  local pattern
  # shellcheck disable=SC2053 # It is a pattern.
  for pattern in "${@:2}"; do [[ $1 != $pattern ]] || return 0; done
  return 1
}

is_driver_library() { matches "$1" "${_driver_libraries[@]}"; }

# driver_stubs PREFIX...: prints the stand-ins that these prefixes have for its libraries.
driver_stubs() {
  local prefix stub
  for prefix; do
    for stub in "$prefix/$_driver_stubs"/*.so; do
      if [[ -e $stub ]] && is_driver_library "${stub##*/}"; then echo "$stub"; fi
    done
  done
}
