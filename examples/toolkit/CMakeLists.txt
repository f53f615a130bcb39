cmake_minimum_required(VERSION 3.31)
project(toolkit LANGUAGES CXX CUDA)

set(CMAKE_CXX_STANDARD 20)
find_package(CUDAToolkit 12.8 REQUIRED)
find_package(protobuf CONFIG REQUIRED)

add_executable(libraries libraries.cu)
target_link_libraries(libraries PRIVATE CUDA::cufft CUDA::cusolver CUDA::cusparse CUDA::nvrtc)

add_executable(message message.cpp tensor.proto)
protobuf_generate(TARGET message)
target_include_directories(message PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(message PRIVATE protobuf::libprotobuf)

install(TARGETS libraries message)

enable_testing()
add_test(NAME libraries COMMAND libraries)
add_test(NAME message COMMAND message)
add_test(NAME kernel COMMAND libraries --launch)
set_tests_properties(kernel PROPERTIES LABELS gpu)
