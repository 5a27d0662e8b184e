kassay_test(fuzz_test SOURCES suite_test.cpp LIBRARIES kassay_fuzz kassay_ops)
