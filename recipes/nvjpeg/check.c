// Asks the library for its version, which is all that it does without a GPU.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include <nvjpeg.h>

int main(void) {
  int major = 0;
  assert(nvjpegGetProperty(MAJOR_VERSION, &major) == NVJPEG_STATUS_SUCCESS);
  assert(major == NVJPEG_VER_MAJOR && major == atoi(getenv("PKG_VERSION")));
  printf("nvJPEG %d works\n", major);
}
