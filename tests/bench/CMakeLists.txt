kassay_test(bench_test SOURCES peers_test.cpp LIBRARIES kassay_bench kassay_ops)
