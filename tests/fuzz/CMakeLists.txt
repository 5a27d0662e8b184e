kassay_test(fuzz_test SOURCES sanitizer_test.cpp suite_test.cpp LIBRARIES kassay_fuzz kassay_ops)
