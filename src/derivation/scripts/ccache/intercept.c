/* Hands a compiler that has just been started to compile.sh.
 *
 * A launcher or a changed PATH would show in the build folder, and would miss a compiler that is named by its path. */
#define _GNU_SOURCE
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* glibc gives a constructor the program's arguments. */
__attribute__((constructor)) static void intercept(int count, char **arguments) {
  static char program[4096];
  if (getenv("ENVGEN_COMPILER") || readlink("/proc/self/exe", program, sizeof program - 1) < 0) return;
  if (fnmatch("*[/.-]@(gcc|g++|c++|clang|nvcc)?(-+([0-9.]))", program, FNM_EXTMATCH)) return;

  char **command = calloc(count + 4, sizeof *command);
  if (!command) return;
  command[0] = "bash";
  command[1] = "-p"; /* Reads no $BASH_ENV. */
  command[2] = "/run/envgen/ccache/scripts/compile.sh";
  memcpy(command + 3, arguments, count * sizeof *command);
  setenv("ENVGEN_COMPILER", program, 1);
  execv("/bin/bash", command);
}
