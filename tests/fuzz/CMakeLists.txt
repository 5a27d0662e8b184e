kassay_test(fuzz_test COMPUTES SOURCES combinations_test.cpp delta_budget_test.cpp probes_test.cpp suite_test.cpp
            LIBRARIES kassay_fuzz kassay_ops kassay_reference)
