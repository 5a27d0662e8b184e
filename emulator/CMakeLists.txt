add_library(kassay_emulator_api INTERFACE)
target_include_directories(kassay_emulator_api INTERFACE include)

add_library(kassay_emulator_settings INTERFACE)
target_link_libraries(kassay_emulator_settings INTERFACE kassay_emulator_api fmt::fmt)
# The speed is in vectorised loops over 32 lanes. None of these flags changes a result.
target_compile_options(kassay_emulator_settings INTERFACE
    -fvisibility=hidden -fvisibility-inlines-hidden -fno-math-errno -fno-trapping-math
    -ftree-vectorize $<$<CONFIG:Release>:-O3>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Without the width, GCC copies rows 16 bytes at a time, and a 32-byte load then has to wait.
  target_compile_options(kassay_emulator_settings INTERFACE
      -march=x86-64-v3 -mprefer-vector-width=256)
endif()

option(KASSAY_EMULATOR_FUZZERS "Instrument the emulator and build its fuzzers; needs Clang" OFF)
if(KASSAY_EMULATOR_FUZZERS)
  target_compile_options(kassay_emulator_settings INTERFACE -O1 -gline-tables-only
      -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
endif()

# emulator_folder(TARGET FOLDER BELOW): builds FOLDER into TARGET. Its files can include their own
# folder and those that the target BELOW can, so an include that points upwards does not compile.
function(emulator_folder target folder below)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  target_sources(${target} PRIVATE ${sources})
  kassay_compile_by_folder(${target})
  set(root ${CMAKE_CURRENT_BINARY_DIR}/include/${folder})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${root}/${folder} SYMBOLIC)
  get_target_property(type ${target} TYPE)
  set(reach PUBLIC)
  if(type STREQUAL SHARED_LIBRARY)
    set(reach PRIVATE)
  endif()
  target_include_directories(${target} ${reach} ${root})
  target_link_libraries(${target} ${reach} ${below})
endfunction()

# None of these sees the CUDA toolkit's headers.
set(below kassay_emulator_settings)
foreach(folder ptx machine check isa device)
  add_library(kassay_emulator_${folder} STATIC)
  emulator_folder(kassay_emulator_${folder} ${folder} ${below})
  set(below kassay_emulator_${folder})
endforeach()
target_link_libraries(kassay_emulator_ptx PRIVATE PkgConfig::zstd PkgConfig::lz4)

# kassay_list_from_header(OUTPUT PATTERN MACRO HEADER...): writes MACRO(name) for each line of the
# toolkit's headers that matches PATTERN, whose first group is the name.
function(kassay_list_from_header output pattern macro)
  set(names)
  foreach(header ${ARGN})
    unset(path)
    find_file(path ${header} PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH NO_CACHE)
    if(path)
      file(STRINGS ${path} lines REGEX "${pattern}")
      foreach(line IN LISTS lines)
        if(line MATCHES "${pattern}")
          list(APPEND names "${macro}(${CMAKE_MATCH_1})")
        endif()
      endforeach()
    endif()
  endforeach()
  list(REMOVE_DUPLICATES names)
  list(JOIN names "\n" text)
  file(CONFIGURE OUTPUT generated/${output} CONTENT "${text}\n")
endfunction()
kassay_list_from_header(cuda_errors.inc
    "^ *(cudaSuccess|cudaError[A-Za-z0-9]+) *= *[0-9]" KASSAY_ERROR driver_types.h)
kassay_list_from_header(cuda_launch_attributes.inc
    "^[ ,]*(cudaLaunchAttribute[A-Za-z0-9]+) *= *[0-9]" KASSAY_ATTRIBUTE driver_types.h)
kassay_list_from_header(cuda_functions.inc "CUDARTAPI +(cuda[A-Za-z0-9_]+) *\\(" KASSAY_FUNCTION
    cuda_runtime_api.h cuda_egl_interop.h cuda_gl_interop.h cuda_vdpau_interop.h)

# The stand-in for libcudart.
add_library(kassay_cudart SHARED)
emulator_folder(kassay_cudart cudart kassay_emulator_device)
set_source_files_properties(cudart/missing.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(kassay_cudart SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS}
    ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/cudart/exports.map)
target_link_options(kassay_cudart PRIVATE
    LINKER:--version-script=${exports} LINKER:-Bsymbolic LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(kassay_cudart PROPERTIES
    OUTPUT_NAME cudart SUFFIX .so.13 LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${KASSAY_EMULATOR_DIR})
install(TARGETS kassay_cudart LIBRARY DESTINATION ${KASSAY_EMULATOR_DIR})

include(run.cmake)
