find_package(Boost REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(pugixml REQUIRED)
find_package(tomlplusplus REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
pkg_check_modules(ffi REQUIRED IMPORTED_TARGET libffi)
pkg_check_modules(zip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

file(GLOB_RECURSE contracts CONFIGURE_DEPENDS ops/*.cpp)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${contracts})

# The harness. It takes CUDA's headers, and loads the runtime itself.
add_library(kassay_compare STATIC ${sources})
kassay_folder(kassay_compare)
kassay_compile_by_folder(kassay_compare)
kassay_precompile(kassay_compare <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp>)
target_include_directories(kassay_compare SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${DLPACK_INCLUDE_DIR})
target_link_libraries(kassay_compare
    PUBLIC kassay_emulator_api Boost::headers fmt::fmt nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX
    PRIVATE pugixml::pugixml tomlplusplus::tomlplusplus PkgConfig::ffi PkgConfig::xxhash PkgConfig::zip ${CMAKE_DL_LIBS})

# The page's style and script, as string literals.
foreach(kind css js)
  file(READ report/views/page.${kind} text)
  file(CONFIGURE OUTPUT embedded/page_${kind}.inc CONTENT "R\"page(@text@)page\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/views/page.${kind})
endforeach()
target_include_directories(kassay_compare PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)

# The contracts. Nothing refers to them by name, so they are objects that a linker cannot drop.
add_library(kassay_ops OBJECT ${contracts})
target_link_libraries(kassay_ops PUBLIC kassay_compare PRIVATE kassay_reference)
kassay_compile_by_folder(kassay_ops)
kassay_precompile(kassay_ops <Eigen/Core>)
