// Asks the library for its version, which is all that it does without a GPU.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include <npp.h>

int main(void) {
  assert(nppGetLibVersion()->major == atoi(getenv("PKG_VERSION")));
  printf("NPP %d works\n", NPP_VER_MAJOR);
}
