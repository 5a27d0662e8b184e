kassay_cuda_library(emulator_bench_kernels kernels.cu)
block()
  set(KASSAY_GENCODE -gencode=arch=compute_90a,code=compute_90a)
  kassay_cuda_library(emulator_bench_products products.cu)
endblock()

add_executable(emulator_bench speed.cpp)
target_include_directories(emulator_bench SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(emulator_bench
    PRIVATE KERNEL_LIBRARY="$<TARGET_FILE:emulator_bench_kernels>"
            PRODUCT_LIBRARY="$<TARGET_FILE:emulator_bench_products>")
target_link_libraries(emulator_bench
    PRIVATE kassay_cudart kassay_emulator_api benchmark::benchmark ${CMAKE_DL_LIBS})
add_dependencies(emulator_bench emulator_bench_kernels emulator_bench_products)
