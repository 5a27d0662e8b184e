# What `kassay run` preloads. libcuda.so.1 has the device, both fronts and the watch over the whole
# program. The two runtimes add their names, and what differs in CUDA 12.
kassay_list_from_header(driver_errors.inc "^ *(CUDA_SUCCESS|CUDA_ERROR_[A-Z0-9_]+) *= *[0-9]"
    KASSAY_ERROR cuda.h)
# Both the names in "CUresult CUDAAPI cuX(" and those in "#define cuX cuX_v2".
kassay_list_from_header(driver_functions.inc
    "^[ A-Z_]*[#C][dU][a-z]+ .*[ (](cu[A-Z][A-Za-z0-9_]+)" KASSAY_FUNCTION cuda.h)

# Outside `kassay run`, the stand-in runtime loads this driver instead.
add_library(kassay_driver_subset SHARED driver_subset/missing.cpp driver/tensor_maps.cpp)
target_include_directories(kassay_driver_subset PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(kassay_driver_subset SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS}
    ${CMAKE_CURRENT_BINARY_DIR}/generated)
set_target_properties(kassay_driver_subset PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${KASSAY_EMULATOR_DIR})
add_dependencies(kassay_cudart kassay_driver_subset)
install(TARGETS kassay_driver_subset LIBRARY DESTINATION ${KASSAY_EMULATOR_DIR})

add_library(kassay_driver SHARED $<TARGET_OBJECTS:kassay_cudart>)
foreach(folder program driver)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  target_sources(kassay_driver PRIVATE ${sources})
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/include/driver)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder}
      ${CMAKE_CURRENT_BINARY_DIR}/include/driver/${folder} SYMBOLIC)
endforeach()
kassay_compile_by_folder(kassay_driver)
set_source_files_properties(driver/missing.cpp driver/formatting.cpp
    PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(kassay_driver PRIVATE
    ${CMAKE_CURRENT_BINARY_DIR}/include/driver ${CMAKE_CURRENT_BINARY_DIR}/include/cudart)
target_include_directories(kassay_driver SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS}
    ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(kassay_driver PRIVATE kassay_emulator_device ${CMAKE_DL_LIBS})
# A preloaded libstdc++ would take the place of a newer one that the program brings, as conda's do.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/driver/exports.map)
target_link_options(kassay_driver PRIVATE -static-libstdc++ LINKER:--as-needed
    LINKER:--version-script=${exports} LINKER:-Bsymbolic LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(kassay_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 LINK_DEPENDS ${exports})

add_library(kassay_cudart_12 SHARED cudart12/differences.cpp)
target_include_directories(kassay_cudart_12 SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(kassay_cudart_12 PRIVATE -fno-exceptions -fno-threadsafe-statics)
file(CONFIGURE OUTPUT generated/empty.c CONTENT "")
add_library(kassay_cudart_13 SHARED ${CMAKE_CURRENT_BINARY_DIR}/generated/empty.c)
# They have folders of their own, so that no linker finds them through LD_LIBRARY_PATH.
foreach(version 12 13)
  file(CONFIGURE OUTPUT generated/${version}.map
      CONTENT "libcudart.so.${version} { global: cuda*; local: *; };\n")
  target_link_libraries(kassay_cudart_${version} PRIVATE
      -Wl,--no-as-needed kassay_driver -Wl,--as-needed)
  target_link_options(kassay_cudart_${version} PRIVATE
      LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/generated/${version}.map)
  set_target_properties(kassay_cudart_${version} PROPERTIES OUTPUT_NAME cudart SUFFIX .so.${version}
      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/..
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${KASSAY_RUN_DIR}/${version})
  install(TARGETS kassay_cudart_${version} LIBRARY DESTINATION ${KASSAY_RUN_DIR}/${version})
endforeach()

# Some bindings open the driver by the name that the linker uses.
add_library(kassay_driver_alias SHARED ${CMAKE_CURRENT_BINARY_DIR}/generated/empty.c)
target_link_libraries(kassay_driver_alias PRIVATE -Wl,--no-as-needed kassay_driver -Wl,--as-needed)
set_target_properties(kassay_driver_alias PROPERTIES OUTPUT_NAME cuda
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)

set(libraries kassay_driver kassay_driver_alias)
set_target_properties(${libraries} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${KASSAY_RUN_DIR})
add_custom_target(kassay_run_libraries DEPENDS ${libraries} kassay_cudart_12 kassay_cudart_13)
install(TARGETS ${libraries} LIBRARY DESTINATION ${KASSAY_RUN_DIR})
