file(GLOB kernels CONFIGURE_DEPENDS *.cu)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
kassay_cuda_library(faults ${kernels})
kassay_test(faults_test SOURCES ${sources} LIBRARIES kassay_test_command)

block()
  set(KASSAY_GENCODE -gencode=arch=compute_90a,code=compute_90a)
  kassay_cuda_library(hopper_branch hopper/branches.cu)
  list(APPEND KASSAY_GENCODE -gencode=arch=compute_80,code=compute_80)
  kassay_cuda_library(both_branches hopper/branches.cu)
endblock()
set_source_files_properties(hopper_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
    SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS
    "HOPPER_BRANCH=\"$<TARGET_FILE:hopper_branch>\";BOTH_BRANCHES=\"$<TARGET_FILE:both_branches>\"")
add_dependencies(faults_test hopper_branch both_branches)
