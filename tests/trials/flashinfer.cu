// A C entry point for FlashInfer's top-p sampling, whose header is included as it is.
#include <flashinfer/sampling.cuh>

extern "C" int call_top_p_sampling(float* probs, float* top_p, int* token, unsigned rows,
                                   unsigned cols, std::uint64_t seed, cudaStream_t stream) {
  return flashinfer::sampling::TopPSamplingFromProb<float, int>(probs, token, nullptr, top_p, rows,
                                                                0, cols, true, seed, 0, stream);
}
