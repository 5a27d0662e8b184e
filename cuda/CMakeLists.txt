add_library(kassay_abi INTERFACE)
target_include_directories(kassay_abi INTERFACE include)
target_include_directories(kassay_abi SYSTEM INTERFACE ${DLPACK_INCLUDE_DIR})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cu *.cpp)
# The files of the sm90/ folders are for Hopper alone, and their launchers ask for the device first.
foreach(source ${sources})
  if(source MATCHES "/sm90/[^/]+\\.cu$")
    set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS "-gencode=arch=compute_90a,code=[sm_90a,compute_90a]")
  elseif(source MATCHES "\\.cu$")
    set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS ${KASSAY_GENCODE})
  endif()
endforeach()
set(KASSAY_GENCODE "")
kassay_cuda_library(kassay_kernels ${sources})
target_link_libraries(kassay_kernels PUBLIC kassay_abi PRIVATE CUDA::cudart)
kassay_folder(kassay_kernels)
# Without contraction every fused multiply-add is one that the source spells out, so the aligned
# and the general variant of a kernel round alike.
target_compile_options(kassay_kernels PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-fmad=false>)
# Machine code with line tables is most of the library. Each file's is unpacked at its first launch.
target_compile_options(kassay_kernels PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all>)
set_target_properties(kassay_kernels PROPERTIES
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${KASSAY_LIBRARY_DIR}
    INSTALL_RPATH ${KASSAY_CUDA_RUNTIME_DIR})

install(TARGETS kassay_kernels LIBRARY DESTINATION ${KASSAY_LIBRARY_DIR})
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(SKBUILD)
  install(FILES ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/dlpack)
endif()
