// Attention with an online softmax, a thread to each query.
#include <cuda_fp16.h>

#include "faults.cuh"

namespace {

enum Fault {
  kSound,
  kHalfSums,
  kZeroTimesPadding,
  kTf32Scores,
  kCausalFromTheEnd,
  kStaleSums,
  kFirstLength,  // in an instance for one query
  kNoMaximum,    // in an instance for one head size
};

struct Sizes {
  Size batch, heads, group, queries, keys, head_size, causal;
};

template <class T, bool Faulty>
__global__ void attention_kernel(const T* q, const T* k, const T* v, const unsigned* key_len, T* y,
                                 const Sizes* given, float scale, int given_fault) {
  const int fault = Faulty ? given_fault : kSound;
  const Sizes n = *given;
  const Size row = thread_index();
  if (row >= n.batch * n.heads * n.queries) return;
  const Size head = row / n.queries;
  const Size position = row % n.queries + (fault == kCausalFromTheEnd ? n.keys - n.queries : 0);
  const Size length = key_len[fault == kFirstLength ? 0 : head / n.heads];
  const Size seen = n.causal != 0 ? min(length, position + 1) : length;
  const auto summed = [=](float x) { return fault == kHalfSums ? float(__half(x)) : x; };
  const auto factor = [=](float x) {
    return fault == kTf32Scores ? __uint_as_float(__float_as_uint(x) & ~0x1fffU) : x;
  };

  float sums[256];
  for (Size c = 0; c < n.head_size; ++c) sums[c] = 0;
  float top = fault == kNoMaximum ? 0 : -INFINITY;
  float total = 0;
  for (Size key = 0; key < (fault == kZeroTimesPadding && seen > 0 ? n.keys : seen); ++key) {
    const Size at = (head / n.group * n.keys + key) * n.head_size;
    float score = 0;
    for (Size c = 0; c < n.head_size; ++c)
      score += factor(q[row * n.head_size + c]) * factor(k[at + c]);
    score = key < seen ? score * scale : -INFINITY;
    const float higher = fault == kNoMaximum ? top : fmaxf(top, score);
    const float shrink = expf(top - higher);
    top = higher;
    const float weight = expf(score - top);
    total = summed(total * shrink + weight);
    for (Size c = 0; c < n.head_size; ++c) {
      const float kept = fault == kStaleSums && key >= 128 ? 1 : shrink;
      sums[c] = summed(sums[c] * kept + weight * float(v[at + c]));
    }
  }
  for (Size c = 0; c < n.head_size; ++c) y[row * n.head_size + c] = seen > 0 ? sums[c] / total : 0;
}

}  // namespace

extern "C" int attention(const void* q, const void* k, const void* v, const unsigned* key_len,
                         void* y, const Size* sizes, Size rows, Size queries, Size head_size,
                         float scale, int dtype, int fault, cudaStream_t stream) {
  const bool faulty =
      (fault != kFirstLength || queries == 1) && (fault != kNoMaximum || head_size == 96);
  const auto launch = [&]<class T>(T* out) {
    return launch_over(rows, stream,
                       faulty ? attention_kernel<T, true> : attention_kernel<T, false>,
                       static_cast<const T*>(q), static_cast<const T*>(k), static_cast<const T*>(v),
                       key_len, out, reinterpret_cast<const Sizes*>(sizes), scale, fault);
  };
  return dtype == 0 ? launch(static_cast<float*>(y)) : launch(static_cast<__half*>(y));
}
