// Asks the library for its version, which is all that it does without a GPU.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include <cupti.h>

int main(void) {
  uint32_t version = 0;
  assert(cuptiGetVersion(&version) == CUPTI_SUCCESS && version == CUPTI_API_VERSION);
  printf("CUPTI %u works\n", version);
}
