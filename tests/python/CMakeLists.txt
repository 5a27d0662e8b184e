# One CTest test for each file, so that they run side by side.
file(GLOB files CONFIGURE_DEPENDS test_*.py)
cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH nvcc_folder)
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*/test_*.py)
foreach(file ${files} ${examples})
  cmake_path(GET file STEM name)
  if(KASSAY_PYTHON)
    add_test(NAME python_${name} COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider ${file})
    set_tests_properties(python_${name} PROPERTIES
        ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;OMP_NUM_THREADS=1"
        ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${nvcc_folder})
  else()
    add_test(NAME python_${name} COMMAND ${CMAKE_COMMAND} -E echo "KASSAY_PYTHON is off")
    set_tests_properties(python_${name} PROPERTIES SKIP_REGULAR_EXPRESSION "is off")
  endif()
endforeach()
