# Turns on the CUDA language, with the flags that make a library run on the emulator too.

function(kassay_is_nvcc_13 result nvcc)
  execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE version ERROR_QUIET)
  if(NOT version MATCHES "release 13\\.")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# The one among pip's build requirements. It is copied, since pip's folder is new for each build,
# and lacks the links that nvcc and the linker look for.
function(kassay_take_nvcc_from_pip result)
  execute_process(COMMAND ${Python_EXECUTABLE} -c
      "import importlib.metadata as m; print(m.distribution('nvidia-cuda-nvcc').locate_file('nvidia/cu13'))"
      OUTPUT_VARIABLE from OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT from)
    return()
  endif()
  set(toolkit ${PROJECT_BINARY_DIR}/toolkit)
  file(GLOB runtime ${from}/lib/libcuda*)
  file(COPY ${from}/bin ${from}/include ${from}/nvvm DESTINATION ${toolkit})
  file(COPY ${runtime} DESTINATION ${toolkit}/lib64)
  file(CREATE_LINK libcudart.so.13 ${toolkit}/lib64/libcudart.so SYMBOLIC)
  set(${result} ${toolkit}/bin/nvcc PARENT_SCOPE)
endfunction()

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(nvcc nvcc PATHS /usr/local/cuda/bin VALIDATOR kassay_is_nvcc_13 NO_CACHE)
  if(NOT nvcc AND SKBUILD)
    kassay_take_nvcc_from_pip(nvcc)
  endif()
  if(NOT nvcc)
    message(FATAL_ERROR "kassay needs nvcc 13. Name it with CUDACXX, or let tools/quickstart fetch it.")
  endif()
  set(CMAKE_CUDA_COMPILER ${nvcc} CACHE FILEPATH "nvcc 13")
endif()

set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
set(CMAKE_CUDA_ARCHITECTURES OFF)
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13 OR CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 14)
  message(FATAL_ERROR "kassay needs nvcc 13, and found ${CMAKE_CUDA_COMPILER_VERSION}. "
                      "tools/quickstart fetches it without touching your toolkit.")
endif()
# Debian 12's CMake 3.25.1 fails on a toolkit with no nvToolsExt, as 13 is, in a project that needs 3.25.
set(CMAKE_MINIMUM_REQUIRED_VERSION 3.24)
find_package(CUDAToolkit REQUIRED)
cmake_path(GET CUDA_cudart_LIBRARY PARENT_PATH KASSAY_CUDA_RUNTIME_DIR)
if(SKBUILD)
  # From the package's bin/ and lib/, to the runtime that pip installs with it.
  set(KASSAY_CUDA_RUNTIME_DIR $ORIGIN/../../nvidia/cu13/lib)
endif()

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
