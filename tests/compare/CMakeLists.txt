kassay_test(compare_test COMPUTES SOURCES base_test.cpp files_test.cpp judge_test.cpp
            device_buffers_test.cpp sanitizer_test.cpp watchdog_test.cpp
            LIBRARIES kassay_fuzz kassay_ops)
target_compile_definitions(compare_test PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
set_property(SOURCE device_buffers_test.cpp PROPERTY COMPILE_DEFINITIONS
    EMULATOR_RUNTIME="$<TARGET_FILE:kassay_cudart>" KERNELS="$<TARGET_FILE:kassay_kernels>")
add_dependencies(compare_test kassay_cudart kassay_kernels)

# The reader is compiled again here, with the fuzzer's instrumentation.
if(KASSAY_EMULATOR_FUZZERS)
  set(reader contracts/types/dtype.cpp contracts/types/expression.cpp contracts/types/tensor.cpp
      compare/case/case.cpp compare/case/case_file.cpp compare/case/safetensors.cpp)
  list(TRANSFORM reader PREPEND ${PROJECT_SOURCE_DIR}/)
  add_executable(case_fuzzer case_fuzzer.cpp ${reader})
  target_link_libraries(case_fuzzer PRIVATE kassay_compare kassay_ops)
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(case_fuzzer PRIVATE -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS ${sanitizers})
  target_link_options(case_fuzzer PRIVATE ${sanitizers})
endif()
