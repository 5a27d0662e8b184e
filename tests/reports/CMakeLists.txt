cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH nvcc_folder)
kassay_test(reports_test SOURCES diff_test.cpp merge_test.cpp reading_test.cpp views_test.cpp
    LIBRARIES kassay_test_command pugixml::pugixml)
target_compile_definitions(reports_test PRIVATE
    SOURCE_DIR="${PROJECT_SOURCE_DIR}" TOOLS_PATH="$<TARGET_FILE_DIR:kassay>:${nvcc_folder}")

find_program(KASSAY_CHROMIUM NAMES chromium google-chrome)
if(KASSAY_CHROMIUM)
  kassay_test(page_test SOURCES page_test.cpp LIBRARIES kassay_test_command)
  target_compile_definitions(page_test PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}" CHROMIUM="${KASSAY_CHROMIUM}")
else()
  add_test(NAME page_test COMMAND ${CMAKE_COMMAND} -E echo "Chromium is not installed")
  set_tests_properties(page_test PROPERTIES SKIP_REGULAR_EXPRESSION "is not installed")
endif()
