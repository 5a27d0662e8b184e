# Bindings name their libraries and saved cases relative to themselves.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.toml cases/*)
foreach(file ${files})
  configure_file(${file} ${PROJECT_BINARY_DIR}/upstream/${file} COPYONLY)
endforeach()
kassay_upstream_test(upstream_launchers_test SOURCES launchers_test.cpp LIBRARIES kassay_test_command kassay_ops)
if(KASSAY_UPSTREAM_DIR)
  target_compile_definitions(upstream_launchers_test PRIVATE BINDINGS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
endif()
