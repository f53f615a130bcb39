cmake_minimum_required(VERSION 3.25)
project(luma LANGUAGES C CXX CUDA)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(JPEG REQUIRED)
find_package(Threads REQUIRED)

python_add_library(_core MODULE WITH_SOABI src/module.c src/jpeg.c src/sum_cpu.c src/sum_gpu.cu)
target_link_libraries(_core PRIVATE JPEG::JPEG Threads::Threads)
install(TARGETS _core DESTINATION luma)
