# Settings shared by every target.

option(KASSAY_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
option(KASSAY_COMPILE_BY_FOLDER "Quicker clean builds, and slower ones after editing the harness" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# pip builds in a new folder each time, so the cache is told to look past that.
find_program(KASSAY_CCACHE ccache)
if(SKBUILD AND KASSAY_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_COMPILERCHECK=content
      CCACHE_SLOPPINESS=pch_defines,time_macros ${KASSAY_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

# The build tree has the shape of the install tree, so the command finds its libraries one way.
set(KASSAY_LIBRARY_DIR lib)
set(KASSAY_EMULATOR_DIR lib/kassay/emulator)
set(KASSAY_RUN_DIR lib/kassay/run)
set(KASSAY_PEERS_DIR lib/kassay/peers)

# A result must not depend on whether the host compiler fuses a product and a sum.
# Designated initialisers leave fields at their defaults on purpose.
# No program replaces one of our functions, so a call within a file may be inlined.
add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>"
    "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-Wall;-Wextra;-Wno-missing-field-initializers>"
    "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${KASSAY_WARNINGS_AS_ERRORS}>>:-Werror>")

# kassay_expose(TARGET SCOPE PATH...): puts these files or folders on an include path of their own,
# under their paths in the project. No other is on it, so an include that breaks the layering fails.
function(kassay_expose target scope)
  set(root ${PROJECT_BINARY_DIR}/include/${target})
  foreach(path ${ARGN})
    cmake_path(GET path PARENT_PATH parent)
    file(MAKE_DIRECTORY ${root}/${parent})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${path} ${root}/${path} SYMBOLIC)
  endforeach()
  target_include_directories(${target} ${scope} ${root})
endfunction()

# kassay_folder(TARGET [SUBFOLDER]): lets TARGET, and whatever links it, include this folder's headers.
function(kassay_folder target)
  cmake_path(RELATIVE_PATH CMAKE_CURRENT_SOURCE_DIR BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE folder)
  cmake_path(APPEND folder ${ARGN})
  get_target_property(type ${target} TYPE)
  if(type STREQUAL INTERFACE_LIBRARY)
    kassay_expose(${target} INTERFACE ${folder})
  else()
    kassay_expose(${target} PUBLIC ${folder})
  endif()
endfunction()

# kassay_layer(TARGET USED...): this folder as a library of the harness, which may use only those.
function(kassay_layer target)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(${target} STATIC ${sources})
  kassay_folder(${target})
  kassay_compile_by_folder(${target})
  kassay_precompile(${target} <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp>)
  target_link_libraries(${target} PUBLIC ${ARGN})
endfunction()

# kassay_precompile(TARGET HEADER...): parsing these takes most of a small file's compile time.
function(kassay_precompile target)
  target_precompile_headers(${target} PRIVATE
      <algorithm> <chrono> <filesystem> <functional> <map> <optional> <set> <variant> ${ARGN})
endfunction()

# kassay_compile_by_folder(TARGET): makes one unit of TARGET's files in each folder, since they
# instantiate the same templates. So two files of a folder must not have a private name in common.
function(kassay_compile_by_folder target)
  # The case fuzzer links instrumented copies of single files in place of the library's.
  if(NOT KASSAY_COMPILE_BY_FOLDER OR KASSAY_EMULATOR_FUZZERS)
    return()
  endif()
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${folder})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()
