// Asks the library for its version, which is all that it does without a GPU.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include <cusolverDn.h>

int main(void) {
  int major = 0;
  assert(cusolverGetProperty(MAJOR_VERSION, &major) == CUSOLVER_STATUS_SUCCESS);
  assert(major == CUSOLVER_VER_MAJOR && major == atoi(getenv("PKG_VERSION")));
  printf("cuSOLVER %d works\n", major);
}
