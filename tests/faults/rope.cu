// Rotations, and the decode step that fuses one.
#include "faults.cuh"

namespace {

enum RopeFault { kShortPosition = 1, kPositionOffByOne, kInterleavedPairs };

__global__ void rope_kernel(const float* x, float* y, Size pairs, Size heads, Size half, Size seg,
                            Size start, int fault) {
  if (thread_index() >= pairs) return;
  const Size head = thread_index() / half;
  const Size i = thread_index() % half;
  Size position = start + head / heads % seg;
  if (fault == kShortPosition) position = static_cast<std::uint16_t>(position);
  if (fault == kPositionOffByOne && position >= 1000000) --position;
  const float angle = position * powf(10000, -static_cast<float>(i) / half);
  const Size first = head * 2 * half + (fault == kInterleavedPairs ? 2 * i : i);
  const Size second = first + (fault == kInterleavedPairs ? 1 : half);
  y[first] = x[first] * cosf(angle) - x[second] * sinf(angle);
  y[second] = x[second] * cosf(angle) + x[first] * sinf(angle);
}

// From tables whose length it is not told. Positions keep only the bits of `mask`.
__global__ void lookup_kernel(const float* x, const float* cos, const float* sin,
                              const unsigned* positions, float* y, Size pairs, Size heads,
                              Size half, unsigned mask) {
  if (thread_index() >= pairs) return;
  const Size head = thread_index() / half;
  const Size i = thread_index() % half;
  const Size at = (positions[head / heads] & mask) * half + i;
  const Size first = head * 2 * half + i;
  y[first] = x[first] * cos[at] - x[first + half] * sin[at];
  y[first + half] = x[first + half] * cos[at] + x[first] * sin[at];
}

enum StepFault { kPositionOnHost = 1, kUncheckedPosition };

struct Step {
  const float *qkv, *cos, *sin;
  float *q, *k_cache, *v_cache;
  Size heads, kv_heads, head_size, positions;
};

// A thread for each query and key head. With a null `on_device`, the position is `on_host`.
__global__ void step_kernel(Step step, const std::uint32_t* on_device, std::uint32_t on_host) {
  const Size head = thread_index();
  if (head >= step.heads + step.kv_heads) return;
  const Size position = on_device != nullptr ? *on_device : on_host;
  const Size size = step.head_size;
  const Size half = size / 2;
  const bool is_key = head >= step.heads;
  if (position >= step.positions) {
    for (Size i = 0; i < size && !is_key; ++i) step.q[head * size + i] = nanf("");
    return;
  }
  const float* x = step.qkv + head * size;
  float squares = 0;
  for (Size i = 0; i < size; ++i) squares += x[i] * x[i];
  const float rstd = rsqrtf(squares / size + 1e-6F);
  const Size cached = (position * step.kv_heads + head - step.heads) * size;
  float* y = is_key ? step.k_cache + cached : step.q + head * size;
  for (Size i = 0; i < half; ++i) {
    const float cos = step.cos[position * half + i];
    const float sin = step.sin[position * half + i];
    y[i] = (x[i] * cos - x[i + half] * sin) * rstd;
    y[i + half] = (x[i + half] * cos + x[i] * sin) * rstd;
  }
  for (Size i = 0; i < size && is_key; ++i) step.v_cache[cached + i] = x[step.kv_heads * size + i];
}

// Through a stream of its own, which a capture of the caller's lets through.
std::uint32_t fetch(const std::uint32_t* position) {
  std::uint32_t value = 0;
  cudaStream_t side = nullptr;
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  cudaMemcpyAsync(&value, position, sizeof value, cudaMemcpyDeviceToHost, side);
  cudaStreamSynchronize(side);
  cudaStreamDestroy(side);
  return value;
}

}  // namespace

extern "C" int rope(const float* x, float* y, Size rows, Size heads, Size head_size, Size seg,
                    Size start, int fault, cudaStream_t stream) {
  const Size pairs = rows * heads * head_size / 2;
  return launch_over(pairs, stream, rope_kernel, x, y, pairs, heads, head_size / 2, seg, start,
                     fault);
}

extern "C" int lookup(const float* x, const float* cos, const float* sin, const unsigned* positions,
                      float* y, Size rows, Size heads, Size head_size, Size /*seg*/, int bits,
                      cudaStream_t stream) {
  const Size pairs = rows * heads * head_size / 2;
  return launch_over(pairs, stream, lookup_kernel, x, cos, sin, positions, y, pairs, heads,
                     head_size / 2, (1U << bits) - 1);
}

extern "C" int decode_step(const float* qkv, const float* cos, const float* sin,
                           const std::uint32_t* position, float* q, float* k_cache, float* v_cache,
                           Size heads, Size kv_heads, Size head_size, Size positions, int fault,
                           cudaStream_t stream) {
  if (fault == kUncheckedPosition) positions = Size{1} << 32;
  const Step step{qkv, cos, sin, q, k_cache, v_cache, heads, kv_heads, head_size, positions};
  const bool on_host = fault == kPositionOnHost;
  return launch_over(heads + kv_heads, stream, step_kernel, step, on_host ? nullptr : position,
                     on_host ? fetch(position) : 0);
}
