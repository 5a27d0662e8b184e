include(CMakePackageConfigHelpers)

file(MD5 ${CMAKE_CURRENT_SOURCE_DIR}/include/kassay/op.hpp op_header_hash)
string(SUBSTRING ${op_header_hash} 0 8 op_header_hash)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/kassay/op.hpp)
configure_file(${PROJECT_SOURCE_DIR}/cmake/version.hpp.in include/kassay/version.hpp)
add_library(kassay_headers INTERFACE)
target_include_directories(kassay_headers INTERFACE include ${CMAKE_CURRENT_BINARY_DIR}/include)

add_subdirectory(runner)
add_subdirectory(cli)

add_executable(kassay main.cpp)
add_library(kassay_oracle SHARED oracle/calling.cpp oracle/functions.cpp oracle/running.cpp)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/oracle/exports.map)
target_link_options(kassay_oracle PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
target_link_libraries(kassay_oracle PUBLIC kassay_headers)
kassay_folder(kassay_oracle oracle)
foreach(target kassay kassay_oracle)
  target_link_libraries(${target} PRIVATE kassay_cli kassay_ops)
  # The run path is how they find the real CUDA runtime, which they load by name.
  set_target_properties(${target} PROPERTIES
      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${KASSAY_LIBRARY_DIR}
      BUILD_WITH_INSTALL_RPATH ON
      INSTALL_RPATH "$ORIGIN/../${KASSAY_LIBRARY_DIR};${KASSAY_CUDA_RUNTIME_DIR}")
endforeach()

# Everything that the command needs in order to run, and that is installed with it.
add_custom_target(kassay_product DEPENDS kassay kassay_oracle kassay_cudart)
add_dependencies(kassay_product kassay_peers kassay_run_libraries)
if(KASSAY_BUILD_KERNELS)
  add_dependencies(kassay_product kassay_kernels)
endif()

set(package_folder ${KASSAY_LIBRARY_DIR}/cmake/kassay)
configure_package_config_file(${PROJECT_SOURCE_DIR}/cmake/kassayConfig.cmake.in kassayConfig.cmake
    INSTALL_DESTINATION ${package_folder} PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(kassayConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS kassay kassay_oracle RUNTIME DESTINATION bin LIBRARY DESTINATION ${KASSAY_LIBRARY_DIR})
install(DIRECTORY include/ ${CMAKE_CURRENT_BINARY_DIR}/include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kassayConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/kassayConfigVersion.cmake
    DESTINATION ${package_folder})
