// Asks the library for its version, which is all that it does without a GPU.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include <cusparse.h>

int main(void) {
  int major = 0;
  assert(cusparseGetProperty(MAJOR_VERSION, &major) == CUSPARSE_STATUS_SUCCESS);
  assert(major == CUSPARSE_VER_MAJOR && major == atoi(getenv("PKG_VERSION")));
  printf("cuSPARSE %d works\n", major);
}
