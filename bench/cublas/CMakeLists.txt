# cuBLAS and cuSOLVER as candidates, with their bindings beside them in the build tree.
if(NOT TARGET CUDA::cublas OR NOT TARGET CUDA::cusolver)
  return()
endif()

add_library(cublas_peers MODULE peers.cpp)
target_link_libraries(cublas_peers PRIVATE CUDA::cublas CUDA::cusolver CUDA::cudart)
configure_file(peers.toml peers.toml COPYONLY)
configure_file(tf32.toml tf32.toml COPYONLY)
