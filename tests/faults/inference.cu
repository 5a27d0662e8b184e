// Quantisation, routing, sampling, scans and paged attention, with a thread to each result or row.
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "faults.cuh"

namespace {

__device__ float from_e4m3(std::uint8_t code) {
  return __half(__nv_cvt_fp8_to_halfraw(code, __NV_E4M3));
}

enum QuantizeFault { kTiesAway = 1, kOverflowsToNan, kDividesZeros };

__global__ void quantize_kernel(const float* x, std::uint8_t* q, float* scale, Size rows, Size cols,
                                int is_fixed, int fault) {
  const Size row = thread_index();
  if (row >= rows) return;
  float top = fault == kDividesZeros ? 0 : 1e-10F;
  for (Size c = 0; c < cols; ++c) top = fmaxf(top, fabsf(x[row * cols + c]));
  if (is_fixed == 0) scale[row] = top / 448;
  const float inverse = 1 / scale[row];
  for (Size c = row * cols; c < (row + 1) * cols; ++c) {
    const float quotient = x[c] * inverse * (fault == kTiesAway ? 1 + 0x1p-23F : 1);
    q[c] = __nv_cvt_float_to_fp8(quotient, fault == kOverflowsToNan ? __NV_NOSAT : __NV_SATFINITE,
                                 __NV_E4M3);
  }
}

enum ScaledFault { kNeighboursScale = 1, kTouchesNextRow };

// Groups of 128 along the rows of a, and blocks of 128 × 128 of b.
template <bool Integers>
__global__ void scaled_kernel(const std::uint8_t* a, const std::uint8_t* b, const float* a_scale,
                              const float* b_scale, __half* y, Size m, Size n, Size k, int fault) {
  if (thread_index() >= m * n) return;
  const Size i = thread_index() / n;
  const Size j = thread_index() % n;
  const Size groups = (k + 127) / 128;
  const Size block = (fault == kNeighboursScale ? min(j + 1, n - 1) : j) / 128;
  const auto value = [](std::uint8_t code) {
    return Integers ? static_cast<std::int8_t>(code) : from_e4m3(code);
  };
  float sum = 0;
  for (Size group = 0; group < groups; ++group) {
    float part = 0;
    for (Size term = 128 * group; term < min(k, 128 * group + 128); ++term)
      part += value(a[i * k + term]) * value(b[j * k + term]);
    sum += part * a_scale[i * groups + group] * b_scale[block * groups + group];
  }
  // Only the sign of a zero shows it.
  if (fault == kTouchesNextRow && sum == 0 && k > 0 && i + 1 < m) sum = 0 * value(a[(i + 1) * k]);
  y[i * n + j] = sum;
}

enum Int4Fault { kNibblesSwapped = 1, kZerosAsStored };

__global__ void int4_kernel(const __half* a, const unsigned* b, const __half* scales,
                            const unsigned* zeros, __half* y, Size m, Size n, Size k, int fault) {
  if (thread_index() >= m * n) return;
  const Size i = thread_index() / n;
  const int j = thread_index() % n;
  float sum = 0;
  for (int term = 0; term < k; ++term) {
    const int code =
        b[term / 8 * n + j] >> 4 * (term % 8 ^ (fault == kNibblesSwapped ? 1 : 0)) & 15;
    const int zero = (zeros[term / 128 * (n / 8) + j / 8] >> 4 * (j % 8) & 15) +
                     (fault == kZerosAsStored ? 0 : 1);
    sum += float(a[i * k + term]) * float(__half(code - zero) * scales[term / 128 * n + j]);
  }
  y[i * n + j] = sum;
}

enum PagedFault {
  kWholePages = 1,
  kZeroTimesUnused,
  kWindowTooLong,
  kPagesInOrder,
  kForgetsDistantKeys,
  kIgnoresLongWindows,
  kGroupsOfEightAtMost,
  kStartsFromFinite
};

struct PagedSizes {
  Size batch, queries, kv_heads, group, page_size, max_pages, pages, window;
};

constexpr int kHeadSize = 8;

__global__ void paged_kernel(const __half* q, const __half* k, const __half* v, const int* table,
                             const unsigned* lengths, __half* y, const PagedSizes* given,
                             float scale, int fault) {
  const PagedSizes n = *given;
  const Size heads = n.kv_heads * n.group;
  const Size row = thread_index();
  if (row >= n.batch * n.queries * heads) return;
  const Size item = row / heads / n.queries;
  const int page_size = n.page_size;
  const int end = lengths[item] - n.queries + row / heads % n.queries + 1;
  Size window = fault == kIgnoresLongWindows && n.window > 1024 ? 0 : n.window;
  if (fault == kForgetsDistantKeys && window == 0) window = 32768;
  const int begin = window > 0 ? max(end - window - (fault == kWindowTooLong ? 1 : 0), Size{0}) : 0;
  const Size group = fault == kGroupsOfEightAtMost ? min(n.group, Size{8}) : n.group;
  const Size kv_head = min(row % heads / group, n.kv_heads - 1);
  const bool to_page_end = fault == kWholePages || fault == kZeroTimesUnused;
  float sums[kHeadSize]{};
  float top = fault == kStartsFromFinite ? -1000 : -INFINITY;
  float total = 0;
  for (int key = begin;
       end > 0 && key < (to_page_end ? (end + page_size - 1) / page_size * page_size : end);
       ++key) {
    const int* pages = table + item * n.max_pages;
    const Size page =
        fault == kPagesInOrder ? (pages[0] + key / page_size) % n.pages : pages[key / page_size];
    const Size at = ((page * page_size + key % page_size) * n.kv_heads + kv_head) * kHeadSize;
    float score = 0;
    for (int c = 0; c < kHeadSize; ++c) score += float(q[row * kHeadSize + c]) * float(k[at + c]);
    score = key < end || fault == kWholePages ? score * scale : -INFINITY;
    const float shrink = expf(top - fmaxf(top, score));
    top = fmaxf(top, score);
    const float weight = expf(score - top);
    total = total * shrink + weight;
    for (int c = 0; c < kHeadSize; ++c) sums[c] = sums[c] * shrink + weight * float(v[at + c]);
  }
  for (int c = 0; c < kHeadSize; ++c) y[row * kHeadSize + c] = end > 0 ? sums[c] / total : 0;
}

enum RouteFault { kStrikesWithZero = 1 };

__global__ void route_kernel(const float* logits, float* weights, int* indices, float* scores,
                             Size rows, int experts, int k, int fault) {
  const Size row = thread_index();
  if (row >= rows) return;
  logits += row * experts;
  scores += row * experts;
  float top = -INFINITY;
  float total = 0;
  for (int e = 0; e < experts; ++e) top = fmaxf(top, logits[e]);
  for (int e = 0; e < experts; ++e) total += scores[e] = fmaxf(expf(logits[e] - top), 0);
  for (Size place = row * k; place < (row + 1) * k; ++place) {
    int best = 0;
    for (int e = 1; e < experts; ++e) best = scores[e] > scores[best] ? e : best;
    weights[place] = scores[best] / total;
    indices[place] = best;
    // A score that underflowed ties with it.
    scores[best] = fault == kStrikesWithZero ? 0 : -1;
  }
}

enum SampleFault {
  kOneTooMany = 1,
  kNotRenormalised,
  kSameNumberForAll,
  kEvenWithinNucleus,
  kLooksUpNoToken
};

__device__ float random_share(Size counter) {
  std::uint64_t bits = counter + 1;
  for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15U;
  return (bits >> 40) * 0x1p-24F;
}

// From probabilities.
__global__ void sample_kernel(const float* probs, const float* top_p, const float* uniform,
                              int* token, Size rows, int cols, int fault) {
  const Size row = thread_index();
  if (row >= rows) return;
  probs += row * cols;
  const auto next_below = [&](float limit) {
    float next = 0;
    for (int c = 0; c < cols; ++c) next = probs[c] < limit ? fmaxf(next, probs[c]) : next;
    return next > 0 ? next : limit;
  };
  const auto mass_from = [&](float least, bool evenly) {
    float mass = 0;
    for (int c = 0; c < cols; ++c) mass += probs[c] < least ? 0 : evenly ? 1 : probs[c];
    return mass;
  };
  float least = next_below(INFINITY);
  while (mass_from(least, false) < top_p[row] && next_below(least) < least)
    least = next_below(least);
  if (fault == kOneTooMany) least = next_below(least);
  const bool evenly = fault == kEvenWithinNucleus;
  float rest =
      (uniform != nullptr ? uniform[row] : random_share(fault == kSameNumberForAll ? 0 : row)) *
      (fault == kNotRenormalised ? 1 : mass_from(least, evenly));
  // Only in a row of NaN is no probability the largest.
  if (fault == kLooksUpNoToken && least == INFINITY) rest = probs[-1 - row * cols];
  token[row] = 0;
  for (int c = 0; c < cols && rest >= 0; ++c) {
    if (probs[c] < least) continue;
    token[row] = c;
    rest -= evenly ? 1 : probs[c];
  }
}

enum DrawFault {
  kGreedyInWideRows = 1,
  kDistantRowsShareNumbers,
  kNoSeedInWideRows,
  kSharpInWideRows
};

// From all of a row's probabilities.
__global__ void draw_kernel(const float* probs, int* token, Size rows, int cols, Size seed,
                            int fault) {
  const Size row = thread_index();
  if (row >= rows) return;
  double rest = random_share((fault == kNoSeedInWideRows && cols > 1024 ? 0 : seed << 32) +
                             (fault == kDistantRowsShareNumbers ? row % 256 : row));
  const bool is_greedy = fault == kGreedyInWideRows && cols > 8192;
  const auto weight = [&](int c) {
    const float own = probs[row * cols + c];
    return fault == kSharpInWideRows && cols > 8192 ? own * own : own;
  };
  if (fault == kSharpInWideRows) {
    double total = 0;
    for (int c = 0; c < cols; ++c) total += weight(c);
    rest *= total;
  }
  float least = 0;
  token[row] = 0;
  for (int c = 0; c < cols && (is_greedy || rest >= 0); ++c) {
    const float own = weight(c);
    if (own > least) token[row] = c;
    if (is_greedy) least = fmaxf(least, own);
    rest -= own;
  }
}

enum CombineFault { kStopsAtNone = 1 };

__global__ void combine_kernel(const float* x, const int* places, float* y, Size rows, Size cols,
                               int k, int fault) {
  const Size i = thread_index();
  if (i >= rows * cols) return;
  float sum = 0;
  for (int j = 0; j < k; ++j) {
    const int place = places[i / cols * k + j];
    if (place < 0 && fault == kStopsAtNone) break;
    if (place >= 0) sum += x[place * cols + i % cols];
  }
  y[i] = sum;
}

enum ScanFault { kCarriesOnlyLastTile = 1 };

__global__ void scan_kernel(const float* x, float* y, Size rows, Size cols, int fault) {
  constexpr Size kTile = 4096;
  const Size row = thread_index();
  float carry = 0;
  for (Size first = 0; row < rows && first < cols; first += kTile) {
    float sum = 0;
    for (Size c = first; c < min(first + kTile, cols); ++c)
      y[row * cols + c] = carry + (sum += x[row * cols + c]);
    carry = fault == kCarriesOnlyLastTile ? sum : carry + sum;
  }
}

enum ArgmaxFault { kStartsFromNone = 1, kIndexOf16Bits, kStartsFromMinusABillion, kDropsLowBits };

// Of equals it takes the last.
__global__ void argmax_kernel(const float* x, int* index, Size rows, int cols, int fault) {
  const Size row = thread_index();
  if (row >= rows) return;
  float top = fault == kStartsFromMinusABillion ? -1e9F : -INFINITY;
  int best = fault == kStartsFromNone ? -1 : cols - 1;
  for (int c = cols - 1; c >= 0; --c) {
    const float own =
        __int_as_float(__float_as_int(x[row * cols + c]) & (fault == kDropsLowBits ? ~15 : ~0));
    if (top != top || own <= top) continue;
    top = own;
    best = c;
  }
  index[row] = fault == kIndexOf16Bits ? best & 0xffff : best;
}

}  // namespace

extern "C" {

int quantize_rows(const float* x, std::uint8_t* q, float* scale, Size rows, Size cols, int is_fixed,
                  int fault, cudaStream_t stream) {
  return launch_over(rows, stream, quantize_kernel, x, q, scale, rows, cols, is_fixed, fault);
}

int block_scaled(const std::uint8_t* a, const std::uint8_t* b, const float* a_scale,
                 const float* b_scale, __half* y, Size m, Size n, Size k, int format, int fault,
                 cudaStream_t stream) {
  return launch_over(m * n, stream, format == 0 ? scaled_kernel<false> : scaled_kernel<true>, a, b,
                     a_scale, b_scale, y, m, n, k, fault);
}

int gptq(const __half* a, const unsigned* b, const __half* scales, const unsigned* zeros, __half* y,
         Size m, Size n, Size k, int fault, cudaStream_t stream) {
  return launch_over(m * n, stream, int4_kernel, a, b, scales, zeros, y, m, n, k, fault);
}

int paged(const __half* q, const __half* k, const __half* v, const int* table,
          const unsigned* lengths, __half* y, const Size* sizes, Size rows, float scale, int fault,
          cudaStream_t stream) {
  return launch_over(rows, stream, paged_kernel, q, k, v, table, lengths, y,
                     reinterpret_cast<const PagedSizes*>(sizes), scale, fault);
}

int route(const float* logits, float* weights, int* indices, float* scores, Size rows, int experts,
          int k, int fault, cudaStream_t stream) {
  return launch_over(rows, stream, route_kernel, logits, weights, indices, scores, rows, experts, k,
                     fault);
}

int nucleus(const float* probs, const float* top_p, const float* uniform, int* token, Size rows,
            int cols, int fault, cudaStream_t stream) {
  return launch_over(rows, stream, sample_kernel, probs, top_p, uniform, token, rows, cols, fault);
}

int draw(const float* probs, int* token, Size rows, int cols, Size seed, int fault,
         cudaStream_t stream) {
  return launch_over(rows, stream, draw_kernel, probs, token, rows, cols, seed, fault);
}

int combine(const float* x, const int* places, float* y, Size rows, Size cols, int k, int fault,
            cudaStream_t stream) {
  return launch_over(rows * cols, stream, combine_kernel, x, places, y, rows, cols, k, fault);
}

int scan(const float* x, float* y, Size rows, Size cols, int fault, cudaStream_t stream) {
  return launch_over(rows, stream, scan_kernel, x, y, rows, cols, fault);
}

int last_argmax(const float* x, int* index, Size rows, int cols, int fault, cudaStream_t stream) {
  return launch_over(rows, stream, argmax_kernel, x, index, rows, cols, fault);
}
}
