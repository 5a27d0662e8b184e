kassay_cuda_library(faults elementwise.cu reductions.cu)
kassay_test(faults_test SOURCES faults_test.cpp LIBRARIES kassay_test_command)
