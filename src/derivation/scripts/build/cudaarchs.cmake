# Added by envgen: CMake before 3.20 does not read $CUDAARCHS by itself.
if(NOT "$ENV{CUDAARCHS}" STREQUAL "" AND NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUDAARCHS}" CACHE STRING "CUDA architectures")
endif()
# Before 3.18 it does not know that setting either.
if(CMAKE_VERSION VERSION_LESS 3.18 AND NOT CMAKE_CUDA_FLAGS_INIT MATCHES "-gencode")
  foreach(_envgen_entry IN LISTS CMAKE_CUDA_ARCHITECTURES)
    if(_envgen_entry MATCHES "^[0-9]+[a-z]?")
      set(_envgen_arch "${CMAKE_MATCH_0}")
      string(APPEND CMAKE_CUDA_FLAGS_INIT
        " -gencode=arch=compute_${_envgen_arch},code=sm_${_envgen_arch}"
        " -gencode=arch=compute_${_envgen_arch},code=compute_${_envgen_arch}")
    endif()
  endforeach()
endif()
