// Compiles a kernel, which needs no GPU.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include <nvrtc.h>

int main(void) {
  nvrtcProgram program;
  assert(nvrtcCreateProgram(&program, "__global__ void one(int *x) { *x = 1; }", "one.cu", 0, NULL, NULL) == NVRTC_SUCCESS);
  assert(nvrtcCompileProgram(program, 0, NULL) == NVRTC_SUCCESS);
  puts("NVRTC works");
}
