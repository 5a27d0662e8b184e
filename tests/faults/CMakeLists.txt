file(GLOB kernels CONFIGURE_DEPENDS *.cu)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
kassay_cuda_library(faults ${kernels})
kassay_test(faults_test SOURCES ${sources} LIBRARIES kassay_test_command)
