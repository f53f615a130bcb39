#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Grey pixels, row by row.
typedef struct {
  uint8_t* pixels;
  unsigned width, height;
} Picture;

// The caller frees what these two return. On failure they return NULL.
uint8_t* jpeg_encode(Picture picture, unsigned long* size);
uint8_t* jpeg_decode(const uint8_t* jpeg, size_t size, Picture* picture);

uint64_t sum_on_cpu(const uint8_t* pixels, size_t count);

// Returns NULL, or else why no GPU could do it.
const char* sum_on_gpu(const uint8_t* pixels, size_t count, uint64_t* sum);

#ifdef __cplusplus
}
#endif
