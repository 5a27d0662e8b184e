kassay_test(compare_test SOURCES base_test.cpp files_test.cpp judge_test.cpp LIBRARIES kassay_fuzz kassay_ops)
target_compile_definitions(compare_test PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
