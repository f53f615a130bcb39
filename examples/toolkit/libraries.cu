// Calls each library as far as it works without a GPU, and compiles a kernel with NVRTC. With --launch, it runs a kernel too.
#include <cstdio>
#include <cstdlib>

#include <cufft.h>
#include <cusolverDn.h>
#include <cusparse.h>
#include <nvrtc.h>
#include <nvtx3/nvToolsExt.h>

#define REQUIRE(condition)                            \
  if (!(condition)) {                                 \
    std::fprintf(stderr, "failed: %s\n", #condition); \
    std::exit(1);                                     \
  }

__global__ void answer(int *value) { *value = 42; }

static void compare_versions() {
  int major = 0;
  REQUIRE(cufftGetProperty(MAJOR_VERSION, &major) == CUFFT_SUCCESS && major == CUFFT_VER_MAJOR);
  REQUIRE(cusolverGetProperty(MAJOR_VERSION, &major) == CUSOLVER_STATUS_SUCCESS && major == CUSOLVER_VER_MAJOR);
  REQUIRE(cusparseGetProperty(MAJOR_VERSION, &major) == CUSPARSE_STATUS_SUCCESS && major == CUSPARSE_VER_MAJOR);
}

static size_t compile_kernel() {
  const char *source = "__global__ void one(int *x) { *x = 1; }", *options[] = {"--gpu-architecture=sm_100"};
  nvrtcProgram program;
  size_t size = 0;
  REQUIRE(nvrtcCreateProgram(&program, source, "one.cu", 0, nullptr, nullptr) == NVRTC_SUCCESS);
  REQUIRE(nvrtcCompileProgram(program, 1, options) == NVRTC_SUCCESS);
  REQUIRE(nvrtcGetCUBINSize(program, &size) == NVRTC_SUCCESS && size > 0);
  return size;
}

static void launch() {
  int *value = nullptr;
  REQUIRE(cudaMallocManaged(&value, sizeof *value) == cudaSuccess);
  answer<<<1, 1>>>(value);
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess && *value == 42);
}

int main(int count, char **) {
  nvtxMarkA("start");
  compare_versions();
  std::printf("NVRTC made %zu bytes for sm_100\n", compile_kernel());
  if (count > 1) launch();
}
