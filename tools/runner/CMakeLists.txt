kassay_layer(kassay_runner kassay_bench kassay_fuzz kassay_report kassay_headers)
target_compile_definitions(kassay_runner PUBLIC
    KASSAY_HOST_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
    KASSAY_KERNELS="${KASSAY_LIBRARY_DIR}/libkassay_kernels.so"
    KASSAY_PEERS_DIR="${KASSAY_PEERS_DIR}"
    KASSAY_RUN_DIR="${KASSAY_RUN_DIR}"
    KASSAY_EMULATOR_DIR="${KASSAY_EMULATOR_DIR}")
target_link_libraries(kassay_runner PRIVATE tomlplusplus::tomlplusplus)
