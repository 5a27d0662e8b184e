# It takes CUDA's headers, and loads the runtime itself.
kassay_layer(kassay_compare kassay_contracts kassay_emulator_api nlohmann_json::nlohmann_json)
target_include_directories(kassay_compare SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${DLPACK_INCLUDE_DIR})
target_link_libraries(kassay_compare
    PRIVATE tomlplusplus::tomlplusplus PkgConfig::ffi PkgConfig::xxhash PkgConfig::zip ${CMAKE_DL_LIBS})
