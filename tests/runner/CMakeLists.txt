# A program of its own, since it forks workers, and so must start no thread.
kassay_test(threads_test COMPUTES
            SOURCES dry_run_test.cpp listed_test.cpp threads_test.cpp workers_test.cpp
            LIBRARIES kassay_runner kassay_ops kassay_test_command)
target_compile_definitions(threads_test PRIVATE
    EMULATOR_RUNTIME="$<TARGET_FILE:kassay_cudart>" BUILD_DIR="${PROJECT_BINARY_DIR}")
