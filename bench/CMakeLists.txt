file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(kassay_bench STATIC ${sources})
kassay_folder(kassay_bench)
kassay_compile_by_folder(kassay_bench)
target_link_libraries(kassay_bench PUBLIC kassay_report PRIVATE kassay_fuzz benchmark::benchmark)

add_executable(kassay_agreement agreement/main.cpp)
target_link_libraries(kassay_agreement PRIVATE kassay_fuzz kassay_ops)
set_target_properties(kassay_agreement PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin BUILD_RPATH ${KASSAY_CUDA_RUNTIME_DIR})
