#include "luma.h"

static __global__ void add_up(const uint8_t* pixels, size_t count, unsigned long long* sum) {
  unsigned long long own = 0;
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) own += pixels[i];
  atomicAdd(sum, own);
}

const char* sum_on_gpu(const uint8_t* pixels, size_t count, uint64_t* sum) {
  // The sum, and then the pixels.
  unsigned long long* memory = nullptr;
  cudaError_t error = cudaMalloc(&memory, sizeof *sum + count);
  if (error == cudaSuccess) error = cudaMemset(memory, 0, sizeof *sum);
  if (error == cudaSuccess) error = cudaMemcpy(memory + 1, pixels, count, cudaMemcpyHostToDevice);
  if (error == cudaSuccess) {
    add_up<<<64, 256>>>(reinterpret_cast<uint8_t*>(memory + 1), count, memory);
    error = cudaGetLastError();
  }
  if (error == cudaSuccess) error = cudaMemcpy(sum, memory, sizeof *sum, cudaMemcpyDeviceToHost);
  cudaFree(memory);
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
