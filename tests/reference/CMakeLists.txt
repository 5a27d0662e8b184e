file(GLOB sources CONFIGURE_DEPENDS *.cpp)
kassay_test(reference_test COMPUTES SOURCES ${sources} LIBRARIES kassay_ops kassay_compare kassay_reference)

# Every budget accepts an honest f32 implementation.
add_test(NAME references_pass_the_suite COMMAND kassay check --candidate cpu --dtype f32,f16)
