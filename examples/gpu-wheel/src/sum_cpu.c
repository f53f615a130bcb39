// C11's threads came with glibc 2.28, so the wheel can earn no older tag than manylinux_2_28.
#include <threads.h>

#include "luma.h"

typedef struct {
  const uint8_t* pixels;
  size_t count;
  uint64_t sum;
} Part;

static int add_up(void* argument) {
  Part* part = argument;
  for (size_t i = 0; i < part->count; ++i) part->sum += part->pixels[i];
  return 0;
}

uint64_t sum_on_cpu(const uint8_t* pixels, size_t count) {
  Part first = {pixels, count / 2, 0}, second = {pixels + count / 2, count - count / 2, 0};
  thrd_t helper;
  bool has_helper = thrd_create(&helper, add_up, &first) == thrd_success;
  add_up(&second);
  if (has_helper) {
    thrd_join(helper, NULL);
  } else {
    add_up(&first);
  }
  return first.sum + second.sum;
}
