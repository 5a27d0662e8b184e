find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# A wheel's package is an install tree with the Python files at its top. build/python/kassay has the
# same shape, from links.
set(package ${PROJECT_BINARY_DIR}/python/kassay)
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS module.cpp)
# Of the harness it sees only these, which need nothing but the standard library.
kassay_expose(_core PRIVATE tools/runner/inferred.hpp tools/runner/plan.hpp
    compare/candidate/key_value.hpp)
target_link_libraries(_core PRIVATE kassay_oracle)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/${KASSAY_LIBRARY_DIR}")
file(MAKE_DIRECTORY ${package})
file(GLOB files LIST_DIRECTORIES true CONFIGURE_DEPENDS kassay/*)
list(FILTER files EXCLUDE REGEX __pycache__)
foreach(path ${files} ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/${KASSAY_LIBRARY_DIR})
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()

# So that pytest finds the plugin, as it does in an installed package.
set(metadata ${PROJECT_BINARY_DIR}/python/kassay-build.dist-info)
file(CONFIGURE OUTPUT ${metadata}/METADATA CONTENT "Name: kassay\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT ${metadata}/entry_points.txt CONTENT "[pytest11]\nkassay = kassay._plugin\n")

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION .)
endif()
