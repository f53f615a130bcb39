#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>

#include "luma.h"

// libjpeg's own handler would end the process.
static void escape(j_common_ptr codec) { longjmp(*(jmp_buf*)codec->client_data, 1); }

uint8_t* jpeg_encode(Picture picture, unsigned long* size) {
  jmp_buf failure;
  struct jpeg_error_mgr errors;
  struct jpeg_compress_struct codec = {.err = jpeg_std_error(&errors), .client_data = &failure};
  uint8_t* jpeg = NULL;
  errors.error_exit = escape;
  if (setjmp(failure)) {
    jpeg_destroy_compress(&codec);
    return NULL;
  }
  jpeg_create_compress(&codec);
  jpeg_mem_dest(&codec, &jpeg, size);
  codec.image_width = picture.width;
  codec.image_height = picture.height;
  codec.input_components = 1;
  codec.in_color_space = JCS_GRAYSCALE;
  jpeg_set_defaults(&codec);
  jpeg_start_compress(&codec, TRUE);
  while (codec.next_scanline < picture.height) {
    JSAMPROW row = picture.pixels + (size_t)codec.next_scanline * picture.width;
    jpeg_write_scanlines(&codec, &row, 1);
  }
  jpeg_finish_compress(&codec);
  jpeg_destroy_compress(&codec);
  return jpeg;
}

uint8_t* jpeg_decode(const uint8_t* jpeg, size_t size, Picture* picture) {
  jmp_buf failure;
  struct jpeg_error_mgr errors;
  struct jpeg_decompress_struct codec = {.err = jpeg_std_error(&errors), .client_data = &failure};
  errors.error_exit = escape;
  picture->pixels = NULL;
  if (setjmp(failure)) {
    jpeg_destroy_decompress(&codec);
    free(picture->pixels);
    return NULL;
  }
  jpeg_create_decompress(&codec);
  jpeg_mem_src(&codec, jpeg, size);
  jpeg_read_header(&codec, TRUE);
  codec.out_color_space = JCS_GRAYSCALE;
  jpeg_start_decompress(&codec);
  *picture = (Picture){malloc((size_t)codec.output_width * codec.output_height), codec.output_width, codec.output_height};
  while (picture->pixels && codec.output_scanline < picture->height) {
    JSAMPROW row = picture->pixels + (size_t)codec.output_scanline * picture->width;
    jpeg_read_scanlines(&codec, &row, 1);
  }
  jpeg_destroy_decompress(&codec);
  return picture->pixels;
}
