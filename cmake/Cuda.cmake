# Turns on the CUDA language, with the flags that make a library run on the emulator too.

set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
set(CMAKE_CUDA_ARCHITECTURES OFF)
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13 OR CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 14)
  message(FATAL_ERROR "kassay needs nvcc 13, and found ${CMAKE_CUDA_COMPILER_VERSION}. "
                      "tools/quickstart fetches it without touching your toolkit.")
endif()
find_package(CUDAToolkit REQUIRED)
cmake_path(GET CUDA_cudart_LIBRARY PARENT_PATH KASSAY_CUDA_RUNTIME_DIR)

# Debian 12's CMake 3.25.1 predates nvcc's C++20 flag.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)

# One front-end pass: the PTX that the emulator runs is the PTX that the machine code comes from.
set(KASSAY_GENCODE "-gencode=arch=compute_80,code=[sm_90,compute_80]")

# kassay_cuda_library(NAME SOURCES...): a shared library of kernels, warnings as errors.
function(kassay_cuda_library name)
  add_library(${name} SHARED ${ARGN})
  set(flags ${KASSAY_GENCODE} -lineinfo -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers)
  if(KASSAY_WARNINGS_AS_ERRORS)
    list(APPEND flags --Werror=all-warnings -Xcompiler=-Werror)
  endif()
  target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
endfunction()
