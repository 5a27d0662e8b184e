// Sign searches as plain loops.
#include "faults.cuh"

namespace {

enum Fault { kSound, kTwoSweeps, kStaleProducts, kFirstGain, kNoFeedback };

__device__ float gain_of(float scale, float sign, float product, float diagonal, float target) {
  return 4 * scale * scale * sign * (product - diagonal * sign) - 4 * scale * sign * target;
}

__global__ void flip_kernel(const float* b, const float* q, const float* row_scale,
                            const float* col_scale, float* s, float* qs, Size rows, int rank,
                            float tolerance, int fault) {
  const Size row = thread_index();
  if (row >= rows) return;
  b += row * rank, s += row * rank, qs += row * rank;
  const float h = row_scale[row];
  for (int sweep = 0; sweep < (fault == kTwoSweeps ? 2 : 4); ++sweep) {
    for (int i = 0; i < rank; ++i) {
      const float diagonal = q[i * rank + i];
      const float gain = gain_of(h, s[i], qs[i], diagonal, b[i] * col_scale[i]);
      if (!(gain > tolerance * (h * h * diagonal + 1e-30F))) continue;
      for (int j = fault == kStaleProducts && sweep > 0 ? i : 0; j < rank; ++j)
        qs[j] -= 2 * s[i] * q[i * rank + j];
      s[i] = -s[i];
    }
  }
}

__device__ float fit(const float* b, float* s, float* ks, int rank) {
  float along = 0;
  float energy = 0;
  for (int i = 0; i < rank; ++i) along += b[i] * s[i], energy += ks[i] * s[i];
  for (int i = 0; i < rank && along < 0; ++i) s[i] = -s[i], ks[i] = -ks[i];
  return fabsf(along) / fmaxf(energy, 1e-30F);
}

__global__ void search_kernel(const float* k, float* ks, const float* u, float* b, float* s,
                              float* g, float* e, int n, int rank, int max_flips, float tolerance,
                              int fault) {
  for (int j = 0; j < n; ++j, ks += rank, b += rank, s += rank, e += rank) {
    float scale = fit(b, s, ks, rank);
    for (int round = 0; round < 3; ++round) {
      for (int flips = 0; flips < max_flips && rank > 0; ++flips) {
        int best = 0;
        float most = -INFINITY;
        for (int i = 0; i < rank && !(fault == kFirstGain && most > 0); ++i) {
          const float gain = gain_of(scale, s[i], ks[i], k[i * rank + i], b[i]);
          if (gain > most) best = i, most = gain;
        }
        if (!(most > tolerance * (scale * scale * k[best * rank + best] + 1e-30F))) break;
        for (int i = 0; i < rank; ++i) ks[i] -= 2 * s[best] * k[best * rank + i];
        s[best] = -s[best];
      }
      const float before = scale;
      scale = fit(b, s, ks, rank);
      if (scale == before) break;
    }
    g[j] = scale;
    for (int i = 0; i < rank; ++i) {
      e[i] = (b[i] - scale * ks[i]) / u[j * n + j];
      for (int later = fault == kNoFeedback ? 2 : 1; j + later < n; ++later)
        b[later * rank + i] -= u[j * n + j + later] * e[i];
    }
  }
}

}  // namespace

extern "C" int flip_signs(const float* b, const float* q, const float* row_scale,
                          const float* col_scale, float* s, float* qs, Size rows, int rank,
                          float tolerance, int fault, cudaStream_t stream) {
  return launch_over(rows, stream, flip_kernel, b, q, row_scale, col_scale, s, qs, rows, rank,
                     tolerance, fault);
}

extern "C" int search_signs(const float* k, float* ks, const float* u, float* b, float* s, float* g,
                            float* e, int n, int rank, int max_flips, float tolerance, int fault,
                            cudaStream_t stream) {
  search_kernel<<<1, 1, 0, stream>>>(k, ks, u, b, s, g, e, n, rank, max_flips, tolerance, fault);
  return cudaGetLastError();
}
