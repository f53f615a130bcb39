# shellcheck shell=bash
# What is known of the GPU driver, which comes from the machine that runs an image.
declare -a _driver_libraries
declare _driver_stubs
# shellcheck source=/dev/null
. /run/envgen/scripts/driver-facts.sh

is_driver_library() {
  local pattern
  # shellcheck disable=SC2053 # It is a pattern.
  for pattern in "${_driver_libraries[@]}"; do [[ $1 != $pattern ]] || return 0; done
  return 1
}

# driver_stubs PREFIX...: prints the stand-ins that these prefixes have for its libraries.
driver_stubs() {
  local prefix stub
  for prefix; do
    for stub in "$prefix/$_driver_stubs"/*.so; do
      if [[ -e $stub ]] && is_driver_library "${stub##*/}"; then echo "$stub"; fi
    done
  done
}
