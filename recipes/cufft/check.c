// Asks the library for its version, which is all that it does without a GPU.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include <cufft.h>

int main(void) {
  int major = 0;
  assert(cufftGetProperty(MAJOR_VERSION, &major) == CUFFT_SUCCESS);
  assert(major == CUFFT_VER_MAJOR && major == atoi(getenv("PKG_VERSION")));
  printf("cuFFT %d works\n", major);
}
