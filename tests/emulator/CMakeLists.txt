# Test programs link the stand-in, so the libraries that they then open find it by its soname.
add_library(kassay_emulator_test_support OBJECT support.cpp)
target_link_libraries(kassay_emulator_test_support
    PUBLIC kassay_cudart kassay_emulator_api Boost::unit_test_framework ${CMAKE_DL_LIBS})
target_include_directories(kassay_emulator_test_support SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(kassay_emulator_test_support PUBLIC BOOST_TEST_DYN_LINK)

kassay_upstream_test(emulator_upstream_test SOURCES upstream_test.cpp
    LIBRARIES kassay_emulator_test_support kassay_emulator_core)

pkg_check_modules(KASSAY_RECORDING REQUIRED IMPORTED_TARGET libzstd)
add_executable(emulator_conformance conformance/forms.cpp conformance/main.cpp
    conformance/operands.cpp conformance/recording.cpp conformance/runtime.cpp)
target_include_directories(emulator_conformance SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(emulator_conformance
    PRIVATE fmt::fmt PkgConfig::KASSAY_RECORDING ${CMAKE_DL_LIBS})
target_compile_options(emulator_conformance PRIVATE -O1)
