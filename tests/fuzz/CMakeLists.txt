kassay_test(fuzz_test SOURCES crossings_test.cpp delta_budget_test.cpp probes_test.cpp
            sanitizer_test.cpp suite_test.cpp
            LIBRARIES kassay_fuzz kassay_ops kassay_reference)

# A program of its own, since it forks workers, and so must start no thread.
kassay_test(threads_test SOURCES crew_test.cpp listed_test.cpp threads_test.cpp
            LIBRARIES kassay_fuzz kassay_ops kassay_test_command)
target_compile_definitions(threads_test PRIVATE EMULATOR_RUNTIME="$<TARGET_FILE:kassay_cudart>")
