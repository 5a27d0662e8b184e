kassay_test(bench_test COMPUTES SOURCES peers_test.cpp sweep_test.cpp LIBRARIES kassay_bench kassay_ops)
set_property(SOURCE sweep_test.cpp PROPERTY COMPILE_DEFINITIONS
    EMULATOR_RUNTIME="$<TARGET_FILE:kassay_cudart>" KERNELS="$<TARGET_FILE:kassay_kernels>")
add_dependencies(bench_test kassay_cudart kassay_kernels)
