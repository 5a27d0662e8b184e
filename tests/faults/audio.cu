#include "faults.cuh"

namespace {

enum TransformFault { kSound, kRootsByRecurrence, kShortPi };
enum OverlapFault { kSoundOverlap, kOverwrites, kDropsOldestFrame };

constexpr int kLongest = 1024;

__device__ float2 times(float2 a, float2 b) {
  return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}

// Radix 2 in Stockham's order, by one thread. Its stages go to and fro between two local rows.
__global__ void fft_kernel(float* re, float* im, Size rows, int n, int fault) {
  const Size row = thread_index();
  if (row >= rows) return;
  float2 points[2][kLongest];
  for (int m = 0; m < n; ++m) points[0][m] = {re[row * n + m], im[row * n + m]};
  const auto root = [&](int k, int half) {
    const float angle = -(fault == kShortPi ? 3.1415F : 3.14159265F) * k / half;
    return float2{cosf(angle), sinf(angle)};
  };
  int from = 0;
  for (int half = 1; half < n; half *= 2, from = 1 - from) {
    float2 w{1, 0};
    for (int k = 0; k < half; ++k) {
      for (int j = k; j < n / 2; j += half) {
        const float2 a = points[from][j];
        const float2 b = times(w, points[from][j + n / 2]);
        points[1 - from][2 * j - k] = {a.x + b.x, a.y + b.y};
        points[1 - from][2 * j - k + half] = {a.x - b.x, a.y - b.y};
      }
      w = fault == kRootsByRecurrence ? times(w, root(1, half)) : root(k + 1, half);
    }
  }
  for (int k = 0; k < n; ++k) {
    re[row * n + k] = points[from][k].x;
    im[row * n + k] = points[from][k].y;
  }
}

// Each bin as one serial sum, which is how a convolution or a matrix product takes an STFT.
__global__ void direct_kernel(const float* x, const float* window, float* re, float* im, Size batch,
                              Size frames, Size n, Size hop, Size length) {
  const Size index = thread_index();
  const Size bins = n / 2 + 1;
  if (index >= batch * frames * bins) return;
  const Size start = index / bins % frames * hop - n / 2;
  float2 sum{0, 0};
  for (Size s = max(start, Size{0}); s < min(start + n, length); ++s) {
    const float sample = x[index / bins / frames * length + s] * window[s - start];
    const float half_turns =
        2.0F * (static_cast<int>(index % bins * (s - start)) % static_cast<int>(n)) / n;
    sum = {sum.x + sample * cospif(half_turns), sum.y - sample * sinpif(half_turns)};
  }
  re[index] = sum.x;
  im[index] = sum.y;
}

__global__ void overlap_kernel(const float* x, const float* window, float* y, Size batch,
                               Size frames, Size n, Size hop, Size length, bool accumulate,
                               int fault) {
  const Size index = thread_index();
  if (index >= batch * length) return;
  const Size position = index % length + n / 2;
  // Right only where the hop divides n.
  const Size reach = fault == kDropsOldestFrame ? max(n / hop * hop, min(n, hop)) : n;
  float sum = accumulate && fault != kOverwrites ? y[index] : 0;
  for (Size f = min(position / hop, frames - 1); f >= 0 && position - f * hop < reach; --f)
    sum += window[position - f * hop] * x[(index / length * frames + f) * n + position - f * hop];
  y[index] = sum;
}

}  // namespace

extern "C" int fft(float* re, float* im, Size rows, int n, int fault, cudaStream_t stream) {
  return launch_over(rows, stream, fft_kernel, re, im, rows, n, fault);
}

extern "C" int direct_stft(const float* x, const float* window, float* re, float* im, Size batch,
                           Size frames, Size n, Size hop, Size length, cudaStream_t stream) {
  return launch_over(batch * frames * (n / 2 + 1), stream, direct_kernel, x, window, re, im, batch,
                     frames, n, hop, length);
}

extern "C" int overlap_add(const float* x, const float* window, float* y, Size batch, Size frames,
                           Size n, Size hop, Size length, int accumulate, int fault,
                           cudaStream_t stream) {
  return launch_over(batch * length, stream, overlap_kernel, x, window, y, batch, frames, n, hop,
                     length, accumulate != 0, fault);
}
