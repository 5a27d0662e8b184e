# A peer, which nothing else links. NVIDIA's compiler wheels come without cuFFT.
if(TARGET CUDA::cufft)
  kassay_cuda_library(kassay_cufft fft.cu)
  target_link_libraries(kassay_cufft PRIVATE CUDA::cufft)
  configure_file(cufft.toml cufft.toml COPYONLY)
endif()
