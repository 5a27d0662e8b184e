kassay_cuda_library(emulator_test_kernels
    kernels/cub.cu kernels/faults.cu kernels/idioms.cu kernels/language.cu kernels/libraries.cu)
block()
  set(KASSAY_GENCODE -gencode=arch=compute_90a,code=compute_90a)
  kassay_cuda_library(emulator_hopper_kernels kernels/hopper.cu)
endblock()

# One kernel in each other kind of fat binary.
function(packed_kernel kind)
  add_library(emulator_${kind}_kernel SHARED kernels/tiny.cu)
  target_compile_options(emulator_${kind}_kernel PRIVATE ${ARGN})
  string(TOUPPER ${kind} name)
  target_compile_definitions(emulator_test
      PRIVATE ${name}_KERNEL="$<TARGET_FILE:emulator_${kind}_kernel>")
  add_dependencies(emulator_test emulator_${kind}_kernel)
endfunction()

# Test programs link the stand-in, so the libraries that they then open find it by its soname.
add_library(emulator_test_support OBJECT support.cpp)
target_link_libraries(emulator_test_support
    PUBLIC kassay_cudart kassay_emulator_api Boost::unit_test_framework ${CMAKE_DL_LIBS})
target_include_directories(emulator_test_support SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(emulator_test_support PUBLIC BOOST_TEST_DYN_LINK
    TEST_KERNELS="$<TARGET_FILE:emulator_test_kernels>"
    HOPPER_KERNELS="$<TARGET_FILE:emulator_hopper_kernels>"
    TOOLKIT_BIN="${CUDAToolkit_BIN_DIR}"
    TEST_SOURCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_options(emulator_test_support PUBLIC -O0)  # halves their build time

kassay_test(emulator_test
    SOURCES gpus_test.cpp hopper_test.cpp idioms_test.cpp later_targets_test.cpp libraries_test.cpp
            litmus_test.cpp memory_test.cpp mutation_test.cpp programs_test.cpp reader_test.cpp
            runtime_test.cpp streams_test.cpp synchronisation_test.cpp fuzz/exercise.cpp
    LIBRARIES emulator_test_support kassay_emulator_device)
add_dependencies(emulator_test emulator_test_kernels emulator_hopper_kernels)
packed_kernel(lz4 -arch=compute_80 --compress-mode=speed)
packed_kernel(uncompressed -arch=compute_80 --compress-mode=none)
packed_kernel(machine_code -gencode=arch=compute_80,code=sm_90)
packed_kernel(mixed -gencode=arch=compute_80,code=compute_80 -gencode=arch=compute_90a,code=compute_90a
    -gencode=arch=compute_90a,code=sm_90a
    -gencode=arch=compute_100f,code=compute_100f)
packed_kernel(relocatable -arch=sm_80 -rdc=true)

kassay_upstream_test(emulator_upstream_test SOURCES upstream_test.cpp
    LIBRARIES emulator_test_support kassay_emulator_device)

file(GLOB sources CONFIGURE_DEPENDS conformance/*.cpp)
add_executable(emulator_conformance ${sources})
target_include_directories(emulator_conformance SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(emulator_conformance
    PRIVATE fmt::fmt kassay_emulator_api PkgConfig::zstd ${CMAKE_DL_LIBS})
target_compile_options(emulator_conformance PRIVATE -O1)
add_dependencies(emulator_conformance kassay_cudart)
add_test(NAME emulator_conformance COMMAND emulator_conformance compare
    $<TARGET_FILE:kassay_cudart> ${CMAKE_CURRENT_SOURCE_DIR}/conformance/h100.zst)

if(KASSAY_EMULATOR_FUZZERS)
  foreach(reader ptx fatbin)
    add_executable(emulator_fuzz_${reader} fuzz/exercise.cpp fuzz/${reader}_fuzzer.cpp)
    target_link_libraries(emulator_fuzz_${reader} PRIVATE kassay_emulator_device)
    target_link_options(emulator_fuzz_${reader} PRIVATE -fsanitize=fuzzer,address,undefined)
  endforeach()
endif()
