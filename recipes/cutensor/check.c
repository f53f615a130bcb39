// Asks the library for its version, which is all that it does without a GPU.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include <cutensor.h>

int main(void) {
  assert(cutensorGetVersion() == CUTENSOR_VERSION && CUTENSOR_MAJOR == atoi(getenv("PKG_VERSION")));
  printf("cuTENSOR %zu works\n", cutensorGetVersion());
}
