// Starts a link, which needs no GPU.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include <nvJitLink.h>

int main(void) {
  nvJitLinkHandle handle;
  const char *options[] = {"-arch=sm_75"};
  assert(nvJitLinkCreate(&handle, 1, options) == NVJITLINK_SUCCESS);
  puts("nvJitLink works");
}
