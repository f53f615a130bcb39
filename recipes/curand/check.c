// Asks the library for its version, which is all that it does without a GPU.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include <curand.h>

int main(void) {
  int major = 0;
  assert(curandGetProperty(MAJOR_VERSION, &major) == CURAND_STATUS_SUCCESS);
  assert(major == CURAND_VER_MAJOR && major == atoi(getenv("PKG_VERSION")));
  printf("cuRAND %d works\n", major);
}
