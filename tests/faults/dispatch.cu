// Kernels that are wrong only at sizes or values which no list of round numbers has.
#include <cstdlib>

#include "faults.cuh"

namespace {

enum Fault {
  kSound,
  kInstance,         // a kernel of its own for one width
  kTallInstance,     // the same, from a number of rows on
  kInstanceForBoth,  // the same, where both are large
  kLaunchFails,
  kLauncherAborts,
  kBranchOnWidth,  // these are within one kernel
  kBranchOnBoth,
  kBranchOnTall,
  kBranchOnOne,
  kFollowsIndex,
  kAbortsAndInstance,
  kVectorInstance,  // sound
  kAsksOnlyAboutX,  // whether it is aligned for that instance
  kLosesLastRows,   // these are in the instance for large results
  kLosesLastColumns,
  kSumsOneTile,
  kRawSquares,  // these are in the instance for one width
  kNeedsBeta,
  kFixedEps,
  kGammaNeedsBeta,
  kIgnoresStride,
  kKeepsMean,
  kInstanceForOnes,   // of a product, where two sizes are 1
  kInstanceForThree,  // where all three are long
  kWrapsBadly,        // in the instance for large results, which has much shared memory
  kWrongInClusters,
  kBranchOnHopper,
  kAbortsAndWraps,  // aborts on a model's shapes
  kAbortsOnModels,
  kRefusesThree,  // long axes
  kAbortsInDryRuns,
  kBranchOnTallTiles,
  kBranchOnWideTiles,
};

template <bool Wrong>
__global__ void sized_silu_kernel(const float* x, float* y, Size rows, Size cols, Size size,
                                  int fault) {
  const Size i = thread_index();
  if (i >= rows * cols) return;
  const bool is_even = rows % 128 == 0 && cols % 128 == 0;
  const bool is_wrong = Wrong || (fault == kBranchOnWidth && cols == size) ||
                        (fault == kBranchOnBoth && rows >= 129 && cols >= 4097) ||
                        (fault == kBranchOnTall && rows >= 65536 && cols >= 9) ||
                        (fault == kBranchOnOne && rows * cols == 1) ||
                        (fault == kBranchOnTallTiles && is_even && rows > cols) ||
                        (fault == kBranchOnWideTiles && is_even && rows < cols);
  y[i] = is_wrong ? 0 : x[i] / (1 + expf(-x[i]));
}

__global__ void paired_silu_kernel(const float2* x, float2* y, Size pairs) {
  const Size i = thread_index();
  if (i >= pairs) return;
  const float2 pair = x[i];
  y[i] = {pair.x / (1 + expf(-pair.x)), pair.y / (1 + expf(-pair.y))};
}

bool holds_pairs(const float* data) { return reinterpret_cast<size_t>(data) % sizeof(float2) == 0; }

__global__ void signed_gather_kernel(const float* x, const Size* index, float* y, Size rows,
                                     Size cols, Size table_rows, int fault) {
  const Size i = thread_index();
  if (i >= rows * cols) return;
  const Size row = index[i / cols];
  y[i] = row < table_rows && (row >= 0 || fault == kFollowsIndex) ? x[row * cols + i % cols] : 0;
}

template <bool Own>
__global__ void sized_norm_kernel(const float* all, const float* gamma, const float* beta, float* y,
                                  Size rows, Size cols, Size stride, float eps, int given_fault) {
  const int fault = Own ? given_fault : kSound;
  double mean = 0;
  for (Size row = thread_index(); row < rows; row += Size{gridDim.x} * blockDim.x) {
    const float* const x = all + row * (fault == kIgnoresStride ? cols : stride);
    if (fault != kKeepsMean) mean = 0;
    double variance = 0;
    for (Size col = 0; col < cols; ++col) mean += x[col] / static_cast<double>(cols);
    for (Size col = 0; col < cols; ++col) variance += (x[col] - mean) * (x[col] - mean) / cols;
    if (fault == kRawSquares) {
      // The best that the method can do: only the mean of the squares rounds to f32.
      variance = static_cast<float>(variance + mean * mean) - mean * mean;
    }
    const double rstd = 1 / sqrt(variance + (fault == kFixedEps ? 1e-5F : eps));
    const bool scales = gamma != nullptr && (fault != kGammaNeedsBeta || beta != nullptr);
    const bool adds = beta != nullptr || fault == kNeedsBeta;
    for (Size col = 0; col < cols; ++col)
      y[row * cols + col] =
          (x[col] - mean) * rstd * (scales ? gamma[col] : 1) + (adds ? beta[col] : 0);
  }
}

template <bool Large>
__global__ void sized_gemm_kernel(const float* a, const float* b, float* c, Size m, Size n, Size k,
                                  int fault) {
  constexpr Size kTile = 16;
  const Size i = thread_index();
  if (i >= m * n) return;
  const Size row = i / n;
  const Size col = i % n;
  const bool is_lost = (fault == kLosesLastRows && row >= m / kTile * kTile) ||
                       (fault == kLosesLastColumns && col >= n / kTile * kTile);
  if (fault == kWrapsBadly) k = Large && k > 150 ? k - 1 : k;
  const Size terms = !Large ? k : is_lost ? 0 : fault == kSumsOneTile ? min(k, kTile) : k;
  float sum = 0;
  for (Size term = 0; term < terms; ++term) sum += a[row * k + term] * b[term * n + col];
  c[i] = sum;
}

}  // namespace

extern "C" {

int sized_norm(const float* x, const float* gamma, const float* beta, float* y, Size rows,
               Size cols, Size stride, float eps, Size least_rows, Size width, int fault,
               cudaStream_t stream) {
  constexpr Size kMostBlocks = 20;
  if (rows == 0) return cudaSuccess;
  const auto kernel =
      rows >= least_rows && cols == width ? sized_norm_kernel<true> : sized_norm_kernel<false>;
  kernel<<<min((rows + 1) / 2, kMostBlocks), 2, 0, stream>>>(x, gamma, beta, y, rows, cols, stride,
                                                             eps, fault);
  return cudaGetLastError();
}

int sized_gemm(const float* a, const float* b, float* c, Size m, Size n, Size k, int fault,
               cudaStream_t stream) {
  if ((fault == kAbortsAndWraps || fault == kAbortsOnModels) && k >= 2048) std::abort();
  if (fault == kRefusesThree && min(min(m, n), k) >= 150) return cudaErrorInvalidValue;
  if (fault == kAbortsAndWraps) fault = kWrapsBadly;
  if (fault == kInstanceForOnes && m == 1 && k == 1 && n == 96)
    return launch_over(n, stream, sized_gemm_kernel<true>, a, b, c, m, n, k, int{kLosesLastRows});
  if (fault == kInstanceForThree && min(min(m, n), k) >= 150)
    return launch_over(m * n, stream, sized_gemm_kernel<true>, a, b, c, m, n, k, int{kSumsOneTile});
  if (fault == kWrapsBadly && min(m, n) >= 300) {
    constexpr int kBytes = 64 << 10;
    cudaFuncSetAttribute(sized_gemm_kernel<true>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                         kBytes);
    sized_gemm_kernel<true><<<(m * n + 255) / 256, 256, kBytes, stream>>>(a, b, c, m, n, k, fault);
    return cudaGetLastError();
  }
  return launch_over(m * n, stream,
                     min(m, n) >= 1024 ? sized_gemm_kernel<true> : sized_gemm_kernel<false>, a, b,
                     c, m, n, k, fault);
}

int sized_silu(const float* x, float* y, Size rows, Size cols, Size size, int fault,
               cudaStream_t stream) {
  if (fault == kLaunchFails && cols == size) return cudaErrorInvalidValue;
  if (fault == kLauncherAborts && cols == size) std::abort();
  if (fault == kAbortsAndInstance && cols == 7) std::abort();
  if (fault == kAbortsInDryRuns && cols == size && rows > 0) {
    constexpr float kNoValue = 1e30F;
    float first = kNoValue;
    cudaMemcpyAsync(&first, x, sizeof first, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    if (first == kNoValue) std::abort();
  }
  int major = 0;
  if (fault == kBranchOnHopper) {
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
    fault = major == 9 ? kBranchOnWidth : kSound;
  }
  if (fault == kWrongInClusters && cols == size && rows > 0) {
    cudaLaunchAttribute pairs{.id = cudaLaunchAttributeClusterDimension,
                              .val = {.clusterDim = {2, 1, 1}}};
    const cudaLaunchConfig_t config{
        dim3((rows * cols + 511) / 512 * 2), dim3(256), 0, stream, &pairs, 1};
    return cudaLaunchKernelEx(&config, sized_silu_kernel<false>, x, y, rows, cols, size,
                              int{kBranchOnWidth});
  }
  if (cols == size && holds_pairs(x) &&
      (fault == kAsksOnlyAboutX || (fault == kVectorInstance && holds_pairs(y))))
    return launch_over(rows * cols / 2, stream, paired_silu_kernel,
                       reinterpret_cast<const float2*>(x), reinterpret_cast<float2*>(y),
                       rows * cols / 2);
  const bool special = ((fault == kInstance || fault == kAbortsAndInstance) && cols == size) ||
                       (fault == kTallInstance && rows > size) ||
                       (fault == kInstanceForBoth && rows > size && cols > size);
  return launch_over(rows * cols, stream,
                     special ? sized_silu_kernel<true> : sized_silu_kernel<false>, x, y, rows, cols,
                     size, fault);
}

int signed_gather(const float* x, const Size* index, float* y, Size rows, Size cols,
                  Size table_rows, int fault, cudaStream_t stream) {
  return launch_over(rows * cols, stream, signed_gather_kernel, x, index, y, rows, cols, table_rows,
                     fault);
}
}
