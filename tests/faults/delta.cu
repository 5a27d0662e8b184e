// The delta rule on ragged sequences: a pass for the decays, then a thread to each column of a
// state.
#include <cuda_bf16.h>

#include <vector>

#include "faults.cuh"

namespace {

enum Fault {
  kSound,
  kZeroGateDropsTheRecall,
  kDecayFromTheChunksStart,
  kLaunchForEachSequence,
  kStateInBf16,
  kNoFloorUnderTheNorm,
  kEveryEighthStepRoundsOtherwise,
};

constexpr Size kChunk = 8;

struct Problem {
  const float *q, *k, *v, *g, *beta, *initial_state;
  const unsigned* offsets;
  float *y, *final_state, *decays;
  Size batch, value_heads, group, key_size, value_size;
  float scale;
  int l2norm, fault;
};

__global__ void decays_kernel(Problem p, Size first, Size end) {
  const Size index = first + thread_index();
  if (index < end) p.decays[index] = expf(p.g[index]);
}

__device__ float normaliser(const Problem& p, const float* x) {
  float squares = 0;
  for (Size r = 0; r < p.key_size; ++r) squares += x[r] * x[r];
  if (p.l2norm == 0) return 1;
  return rsqrtf(p.fault == kNoFloorUnderTheNorm && squares == 0 ? 0 : fmaxf(squares, 1e-12F));
}

__global__ void delta_rule_kernel(Problem p) {
  if (thread_index() >= p.batch * p.value_heads * p.value_size) return;
  const Size col = thread_index() % p.value_size;
  const Size track = thread_index() / p.value_size;
  const Size head = track % p.value_heads;
  const Size first = p.offsets[track / p.value_heads];
  const auto at = [&](Size r) { return (track * p.key_size + r) * p.value_size + col; };
  float state[256];
  for (Size r = 0; r < p.key_size; ++r) state[r] = p.initial_state[at(r)];

  for (Size token = first; token < p.offsets[track / p.value_heads + 1]; ++token) {
    const Size row = token * p.value_heads + head;
    const float* q = p.q + row / p.group * p.key_size;
    const float* k = p.k + row / p.group * p.key_size;
    const float key_by = normaliser(p, k);
    float decay = p.decays[row];
    if (p.fault == kDecayFromTheChunksStart && token == first) {
      for (Size earlier = first / kChunk * kChunk; earlier < first; ++earlier)
        decay *= p.decays[earlier * p.value_heads + head];
    }
    float recalled = 0;
    for (Size r = 0; r < p.key_size; ++r) recalled += k[r] * key_by * (state[r] *= decay);
    if (p.fault == kZeroGateDropsTheRecall && p.g[row] == 0) recalled = 0;
    const bool distributes =
        p.fault == kEveryEighthStepRoundsOtherwise && (token - first) % kChunk == 7;
    const float change = distributes
                             ? p.beta[row] * p.v[row * p.value_size + col] - p.beta[row] * recalled
                             : p.beta[row] * (p.v[row * p.value_size + col] - recalled);
    float out = 0;
    for (Size r = 0; r < p.key_size; ++r) {
      state[r] += k[r] * key_by * change;
      if (p.fault == kStateInBf16) state[r] = __nv_bfloat16(state[r]);
      out += q[r] * state[r];
    }
    p.y[row * p.value_size + col] = out * normaliser(p, q) * p.scale;
  }
  for (Size r = 0; r < p.key_size; ++r) p.final_state[at(r)] = state[r];
}

}  // namespace

extern "C" int delta_rule(const float* q, const float* k, const float* v, const float* g,
                          const float* beta, const float* initial_state, const unsigned* offsets,
                          float* y, float* final_state, float* decays, Size batch, Size steps,
                          Size value_heads, Size group, Size key_size, Size value_size, float scale,
                          int l2norm, int fault, cudaStream_t stream) {
  const Problem p{q,       k,        v,           g,      beta,   initial_state,
                  offsets, y,        final_state, decays, batch,  value_heads,
                  group,   key_size, value_size,  scale,  l2norm, fault};
  if (fault == kLaunchForEachSequence && value_heads > 0) {
    std::vector<unsigned> bounds(batch + 1);
    cudaMemcpyAsync(bounds.data(), offsets, bounds.size() * sizeof(unsigned),
                    cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    for (Size item = 0; item < batch && steps > 0; ++item) {
      const Size first = bounds[item] * value_heads;
      const Size end = bounds[item + 1] * value_heads;
      decays_kernel<<<(end - first + kThreads - 1) / kThreads, kThreads, 0, stream>>>(p, first,
                                                                                      end);
      if (const cudaError_t error = cudaGetLastError()) return error;
    }
  } else {
    launch_over(steps * value_heads, stream, decays_kernel, p, Size{0}, steps * value_heads);
  }
  return launch_over(batch * value_heads * value_size, stream, delta_rule_kernel, p);
}
