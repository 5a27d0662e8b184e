# A project of its own, against an installed kassay:
#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.25)
set(CMAKE_CUDA_ARCHITECTURES 80)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
project(swiglu LANGUAGES CXX CUDA)
find_package(kassay REQUIRED)
enable_testing()

add_library(swiglu SHARED swiglu.cu)

kassay_add_plugin(swiglu_op plugin.cpp)
kassay_add_test(NAME as_a_plugin BINDING swiglu.toml PLUGIN swiglu_op)

find_package(Boost REQUIRED CONFIG COMPONENTS unit_test_framework)
add_executable(swiglu_test swiglu_test.cpp)
target_link_libraries(swiglu_test PRIVATE kassay::oracle kassay::reference Boost::unit_test_framework)
add_test(NAME as_a_boost_test COMMAND swiglu_test)
