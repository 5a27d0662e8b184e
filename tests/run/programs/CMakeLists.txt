# A user's project: one target with default settings, and one that asks for the static runtime.
cmake_minimum_required(VERSION 3.24)
project(small LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)

add_library(objects OBJECT small.cu)
add_executable(plain $<TARGET_OBJECTS:objects>)
add_executable(static $<TARGET_OBJECTS:objects>)
target_link_libraries(static PRIVATE CUDA::cudart_static)
