find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS kassay/*.cpp)
add_executable(kassay ${sources})
kassay_folder(kassay)
kassay_precompile(kassay <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp>)
target_link_libraries(kassay PRIVATE kassay_bench kassay_ops CLI11::CLI11)
target_compile_definitions(kassay PRIVATE
    KASSAY_VERSION="${PROJECT_VERSION}"
    KASSAY_HOST_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
    KASSAY_LIBRARY_DIR="${KASSAY_LIBRARY_DIR}"
    KASSAY_EMULATOR_DIR="${KASSAY_EMULATOR_DIR}")
# The run path is how the command finds the real CUDA runtime, which it loads by name.
set_target_properties(kassay PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH "$ORIGIN/../${KASSAY_LIBRARY_DIR};${KASSAY_CUDA_RUNTIME_DIR}")

# Everything that the command needs in order to run.
add_custom_target(kassay_product DEPENDS kassay kassay_kernels kassay_cudart)

add_custom_target(ops_page COMMAND kassay ops-page > ${PROJECT_SOURCE_DIR}/docs/ops.md)

install(TARGETS kassay RUNTIME DESTINATION bin)
