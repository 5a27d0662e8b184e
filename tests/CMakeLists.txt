add_library(kassay_test_main OBJECT main.cpp)
target_link_libraries(kassay_test_main PUBLIC Boost::unit_test_framework)
target_compile_definitions(kassay_test_main PUBLIC BOOST_TEST_DYN_LINK)

# kassay_test(NAME [COMPUTES] SOURCES ... LIBRARIES ...): one Boost.Test program, run as one CTest
# test. Optimising it takes longer than running it, unless it COMPUTES references itself.
function(kassay_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "COMPUTES" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${test_SOURCES})
  target_link_libraries(${name} PRIVATE kassay_test_main ${test_LIBRARIES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  if(NOT test_COMPUTES)
    target_compile_options(${name} PRIVATE -O0)
  endif()
  add_test(NAME ${name} COMMAND ${name})
endfunction()

# kassay_upstream_test(NAME SOURCES ... LIBRARIES ...): the same, for tests that need the libraries
# upstream_train and upstream_sequence. Without KASSAY_UPSTREAM_DIR it shows as skipped.
function(kassay_upstream_test name)
  if(KASSAY_UPSTREAM_DIR)
    kassay_test(${name} ${ARGN})
    add_dependencies(${name} upstream_train upstream_sequence)
    target_compile_definitions(${name} PRIVATE UPSTREAM_BUILD_DIR="${PROJECT_BINARY_DIR}/upstream")
  else()
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "KASSAY_UPSTREAM_DIR is not set")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "is not set")
  endif()
endfunction()

if(KASSAY_UPSTREAM_DIR)
  foreach(file train sequence)
    add_library(upstream_${file} SHARED ${KASSAY_UPSTREAM_DIR}/${file}.cu)
    target_compile_options(upstream_${file} PRIVATE ${KASSAY_GENCODE})
    set_target_properties(upstream_${file} PROPERTIES
        OUTPUT_NAME ${file} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/upstream)
  endforeach()
endif()

foreach(folder reference cuda emulator compare fuzz bench runner tools reports python run faults upstream)
  add_subdirectory(${folder})
endforeach()
