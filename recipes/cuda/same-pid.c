// nvcc writes its process id into what it compiles, to make names unique. This gives it one that follows from the command.
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

pid_t getpid(void) {
  const char *name = program_invocation_short_name, *chosen = getenv("ENVGEN_NVCC_PID");
  int is_nvidias = !strcmp(name, "nvcc") || !strcmp(name, "cudafe++") || !strcmp(name, "cicc");
  return is_nvidias && chosen ? atoi(chosen) : syscall(SYS_getpid);
}
